"""An equation's `regression`, which fills a gap from the row's other columns: reading it, and writing it."""

from collections.abc import Mapping

import numpy as np

from robustsurv.data.columns import label
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.regression import Regression
from robustsurv.errors import InputError
from robustsurv.importers.equations.columns import Columns
from robustsurv.importers.equations.document import Document, RegressionInput
from robustsurv.importers.equations.terms import roundest
from robustsurv.outcomes import Array

# In standard deviations. The likeliest level and a step both jump, so no few digits are enough for them.
_PRECISION = 1e-9
_LEAST_VARIANCE = 1e-6


def read_inputs(columns: Columns) -> None:
    """A column that has no effect still tells of the others' gaps, so the equation takes it."""
    document = columns.document
    levels = {
        f"{name}={label(each)}": (name, label(each)) for name, own in columns.levels.items() for each in own
    }
    for name in document.regression:
        columns.read(*levels.get(name, (name, None)))


def with_regression(preprocessor: Preprocessor, document: Document, place: str) -> Preprocessor:
    """It imputes as a fitted model's does, so bounds follow each imputed value as the other columns move."""
    inputs, names = document.regression, preprocessor.get_feature_names_out().tolist()
    twins = {each.same_as: name for name, each in inputs.items() if each.same_as}
    try:
        if sorted(names) != sorted(inputs):
            raise InputError(f"it needs an entry for each number and each listed level: {', '.join(names)}.")
        if twins.keys() != document.if_missing.keys() or not (
            twins.keys() <= preprocessor.levels_.keys() and set(twins.values()) <= set(preprocessor.numeric_)
        ):
            raise InputError(
                "it fills every gap, so if_missing is for just those categories that a number is the same_as."
            )
        regression = _regression(inputs, names)
    except InputError as error:
        raise InputError(f"{place}: regression: {error}") from None
    flags = {
        name: ends for name, ends in preprocessor.schema_.two_valued.items() if name not in twins.values()
    }
    found = preprocessor.with_schema(number_of=twins, two_valued=flags)
    found.impute, found.regression_ = "regression", regression
    found.commonest_ = {name: label(level) for name, level in document.if_missing.items()}
    return found


def _regression(inputs: Mapping[str, RegressionInput], names: list[str]) -> Regression:
    """With its columns in the order of `names`."""
    lower = np.zeros((len(inputs), len(inputs)))
    for row, (name, each) in enumerate(inputs.items()):
        if len(each.covariance) != row + 1 or each.within[0] > each.within[1]:
            raise InputError(
                f"{name}: give within as [lowest, highest], and a covariance with each earlier entry and "
                f"with itself, which makes {row + 1}."
            )
        lower[row, : row + 1] = each.covariance
    order = [list(inputs).index(name) for name in names]
    covariance = (lower + np.tril(lower, -1).T)[np.ix_(order, order)]
    variances = np.linalg.eigvalsh(covariance)
    if not variances[0] > _LEAST_VARIANCE * max(variances[-1], 1):
        raise InputError("its covariances are not positive definite. Check them against their source.")
    # Any split into loadings and noise gives the same conditional means.
    noise = np.full(len(names), variances[0] / 2)
    mean, sd, low, high = np.transpose([(inputs[n].mean, inputs[n].sd, *inputs[n].within) for n in names])
    return Regression(np.array([low, high]), mean, sd, noise, np.linalg.cholesky(covariance - np.diag(noise)))


def written_regression(fitted: Preprocessor, names: Mapping[int, str]) -> dict[str, RegressionInput]:
    """Of the encoded columns that have `names`. The others must be constant."""
    regression, kept = fitted.regression_, list(names)
    assert regression is not None
    covariance = (regression.loadings @ regression.loadings.T + np.diag(regression.noise))[np.ix_(kept, kept)]

    def short(values: Array, unit: float) -> list[float]:
        return [roundest(value, _PRECISION * unit) for value in values]

    found = {}
    for row, (j, name) in enumerate(names.items()):
        own = np.array([regression.mean[j], regression.deviation[j], *regression.ends[:, j]])
        mean, sd, low, high = short(own, regression.deviation[j])
        found[name] = RegressionInput(
            mean=mean,
            sd=sd,
            within=(low, high),
            covariance=short(covariance[row, : row + 1], 1),
            same_as=fitted.schema_.category_of.get(name),
        )
    return found
