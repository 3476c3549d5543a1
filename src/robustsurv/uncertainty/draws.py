"""Draws of each patient's error-free values, given all their readings, and of a second reading.

Each input has its own distribution, by Bayes' rule. The inputs are joined through their normal scores, which
are taken to be jointly normal: that tells what the other readings say of each input, and how the draws of two
go together. All patients get the same quasi-random scores, so that no patient's draws depend on another's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri

from robustsurv.data.derived.search import DerivedColumnError, check_relations
from robustsurv.data.new_rows import Refusal
from robustsurv.data.population import nearest_covariance
from robustsurv.data.schema import Schema
from robustsurv.data.text import quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.threat import Threat
from robustsurv.uncertainty.categories import CategoryVariable
from robustsurv.uncertainty.errors import CategoryError, NumberError
from robustsurv.uncertainty.graded import GradedVariable
from robustsurv.uncertainty.numbers import NumberVariable
from robustsurv.uncertainty.priors import MOST_NOISE
from robustsurv.uncertainty.uncertainty import Uncertainty
from robustsurv.uncertainty.variable import Evidence, Variable

DRAWS = 1024
# Of one block: the draws of one input, and those of all.
_CELLS_EACH, _CELLS = 2**16, 2**22
# A score's noise has at least this variance, and no combination of the true scores has less than the other.
_LEAST_NOISE, _LEAST_VARIANCE = 1e-4, 0.02


@dataclass(frozen=True)
class Draws:
    """For some `rows`, by position, in which the same `variables` are uncertain.

    Attributes:
        readings: For each variable, of the shape (rows,).
        evidence: For each variable, what the rows' other readings tell of it, if anything.
        true_scores: The normal scores of the `true` values, shape (draws, variables).
        scores: The independent standard normal ones behind the draws, shape (draws, 2 * variables). The first
            half made the true values.
        noise_scores: Those of each variable's second error, shape (draws, variables).
    """

    rows: Array
    variables: list[Variable]
    readings: list[Array]
    evidence: list[Evidence | None]
    true_scores: Array
    scores: Array
    noise_scores: Array

    @cached_property
    def true(self) -> list[Array]:
        """The error-free values of each variable, shape (rows, draws)."""
        parts = zip(self.variables, self.readings, self.evidence, self.true_scores.T, strict=True)
        return [variable.true(readings, told, scores) for variable, readings, told, scores in parts]

    @cached_property
    def second(self) -> list[Array]:
        """A second reading of each variable, for each draw."""
        parts = zip(self.variables, self.readings, self.true, self.noise_scores.T, strict=True)
        return [variable.second(*own) for variable, *own in parts]


class Sampler:
    """An `uncertainty` in the columns of one `schema`. `source` is that of the training rows, if known."""

    def __init__(self, schema: Schema, uncertainty: Uncertainty, source: Uncertainty | None = None) -> None:
        self.schema, self.uncertainty = schema, uncertainty.for_columns(schema)
        self._source = source.for_columns(schema) if source else Uncertainty({})
        self._ranges, self._variables = Threat(ranges=self.uncertainty.ranges), dict[str, Variable]()
        _check_alone(schema, self.uncertainty)
        erring = self.uncertainty.columns
        # A variable that is stored twice goes by the name that has the error, or else by its category's.
        twins = {category if number in erring else number for category, number in schema.number_of.items()}
        self.names = [name for name in schema.columns if name not in twins]
        self.erring = [self.variable(name) for name in self.names if name in erring]

    def variable(self, name: str) -> Variable:
        if name not in self._variables:
            schema, error = self.schema, self.uncertainty.errors.get(name)
            source = self._source.errors.get(name)
            if name not in self.uncertainty.columns and (name in schema.levels or name in schema.two_valued):
                error = error if isinstance(error, CategoryError) and not error.pairs else CategoryError()
            if isinstance(error := error or NumberError(), CategoryError):
                self._variables[name] = CategoryVariable.of(name, schema, error, source)
            else:
                kind = GradedVariable if error.is_graded else NumberVariable
                self._variables[name] = kind.of(name, schema, error, source, self._ranges)
        return self._variables[name]

    @property
    def centred(self) -> list[str]:
        """The numbers whose error-free values centre on the reading, for want of a population."""
        return [each.name for each in self.erring if each.lacks_population]

    @property
    def notes(self) -> list[str]:
        """Sentences on what had to be assumed."""
        notes = [note for each in self.erring for note in each.notes]
        if self.centred:
            notes.append(
                f"Nothing says how {quoted(self.centred)} {'is' if len(self.centred) == 1 else 'are'} spread "
                "among patients, so the error-free values are centred on the reading. That understates how "
                "often an extreme reading is an error. State the readings' mean and standard deviation, as "
                "in sd:10,mean:135,spread:20."
            )
        return notes

    def refusals(self, frame: pd.DataFrame) -> list[Refusal]:
        """The rows, as the model has read them, with a missing value of which nothing is known."""
        blank = frame[self.names].isna()
        return [
            Refusal([name], blank[name].to_numpy(), f'"{name}" is missing, and has no population or range')
            for name in blank.columns[blank.any()]
            if self.variable(name).when_blank is None
        ]

    def draws(
        self, frame: pd.DataFrame, varying: pd.DataFrame | None = None, count: int = DRAWS
    ) -> Iterator[Draws]:
        """In blocks, for the rows that have anything uncertain. None may be among the `refusals`.

        Args:
            frame: Rows as the model has read them.
            varying: For each of those cells, whether it is drawn. By default all with an error are, and all
                blanks. The others stay as the model takes them, though they still tell of the rest.
            count: How many draws each row gets. A power of 2 balances them best.
        """
        erring = {each.name for each in self.erring}
        gaps, (places, correlation) = frame.isna().any(), self._recorded
        telling = {name for name, at in places.items() if np.count_nonzero(correlation[at]) > 1}
        names = [name for name in self.names if name in erring or name in telling or gaps[name]]
        variables = list(map(self.variable, names))
        readings = np.array([each.readings(frame) for each in variables]).reshape(len(names), len(frame)).T
        blank = np.isnan(readings)
        new_level = (readings < 0) & np.array(
            [isinstance(each, CategoryVariable) for each in variables], bool
        )
        drawn = blank | (~new_level & np.array([name in erring for name in names], bool))
        drawn &= True if varying is None else varying[names].to_numpy(bool)
        if not drawn.any():
            return
        kinds = np.ascontiguousarray(np.packbits(np.hstack([blank | new_level, drawn]), axis=1))
        kind = np.unique(kinds.view(f"V{kinds.shape[1]}").ravel(), return_inverse=True)[1]
        joint = _JointScores(variables, self.uncertainty.correlation(names), places, correlation)
        for rows in np.split(np.argsort(kind, kind="stable"), np.bincount(kind).cumsum()[:-1]):
            if (own := drawn[rows[0]]).any():
                yield from self._blocks(joint, readings, rows, ~(blank | new_level)[rows[0]], own, count)

    def _blocks(
        self, joint: "_JointScores", readings: Array, rows: Array, known: Array, drawn: Array, count: int
    ) -> Iterator[Draws]:
        places = np.flatnonzero(drawn)
        own = [(joint.variables[j], known[j]) for j in places]
        variables = [each if is_known else each.when_blank or each for each, is_known in own]
        slopes, curvatures, correlation = joint.given(known, places)
        scores, telling = _scores(count, 2 * len(places)), np.flatnonzero(slopes.any(axis=0))
        first = scores[:, : len(places)] @ _root(correlation).T
        errors = self.uncertainty.correlation([each.name for each in variables])
        second = scores[:, len(places) :] @ _root(errors).T
        few = [
            not isinstance(each, NumberVariable) or bool(each.population and each.population.has_few_values)
            for each in joint.variables
        ]
        from_levels = (slopes**2 @ few) / (slopes**2).sum(axis=1).clip(min=1e-300)
        size = max(min(_CELLS_EACH, _CELLS // len(places)) // count, 1)
        for part in np.split(rows, range(size, len(rows), size)):
            told = np.zeros((len(part), len(places)))
            for k in telling:
                told += joint.variables[k].scores(readings[part, k])[:, None] * slopes[:, k]
            evidence = [
                Evidence(told[:, j], curvatures[j], from_levels[j]) if slopes[j].any() else None
                for j in range(len(variables))
            ]
            yield Draws(
                part, variables, list(readings[np.ix_(part, places)].T), evidence, first, scores, second
            )

    @cached_property
    def _recorded(self) -> tuple[dict[str, int], Array]:
        """The inputs whose correlations the training rows show, each with its place in those."""
        if not ((population := self.schema.population) and len(population.correlation)):
            return {}, np.zeros((0, 0))
        errors = self.uncertainty.errors
        stated = {
            name for name, error in errors.items() if isinstance(error, NumberError) and error.population
        }
        return {
            name: at for name, at in population.columns.items() if name not in stated
        }, population.correlation


class _JointScores:
    """The `variables`' normal scores: readings are the true ones plus noise, and all are jointly normal."""

    def __init__(
        self, variables: list[Variable], errors: Array, places: dict[str, int], recorded: Array
    ) -> None:
        """The correlations of their `errors`, and at their `places` those of the `recorded` readings."""
        own, of_population = np.array([each.noise_shares for each in variables]).T
        of_population = of_population.clip(max=MOST_NOISE)
        # A reading tells no more of other inputs than the training rows' did. Their noise is taken out of the
        # correlations only roughly, and a sharper reading would make certainties of what that leaves.
        own, of_population = np.sqrt([np.maximum(own, of_population).clip(min=_LEAST_NOISE), of_population])
        # True values that were never recorded together are independent, whatever their errors are.
        true, shown = (
            np.diag(1 - of_population**2),
            [j for j, each in enumerate(variables) if each.name in places],
        )
        among, at = np.ix_(shown, shown), [places[variables[j].name] for j in shown]
        true[among] = recorded[np.ix_(at, at)] - (errors * np.outer(of_population, of_population))[among]
        self.variables, self.noise = variables, errors * np.outer(own, own)
        self.true = nearest_covariance(true, _LEAST_VARIANCE)

    def given(self, known: Array, places: Array) -> tuple[Array, Array, Array]:
        """What the `known` readings tell of the true scores at these `places`, beyond each one's own reading.

        Returns:
            The matrix that makes each one's slope of `Evidence` from all readings' scores, their curvatures,
            and the correlations of what is then still uncertain.
        """
        if self._independent:
            return np.zeros((len(places), len(known))), np.zeros(len(places)), np.eye(len(places))
        gain = np.zeros((len(places), len(known)))
        shared = self.true[np.ix_(known, places)]
        gain[:, known] = np.linalg.solve((self.true + self.noise)[np.ix_(known, known)], shared).T
        left = self.true[np.ix_(places, places)] - gain[:, known] @ shared
        variances, true, noise = (
            np.diag(left).clip(min=1e-12),
            np.diag(self.true)[places],
            np.diag(self.noise)[places],
        )
        slopes = gain / variances[:, None]
        slopes[np.arange(len(places)), places] -= known[places] / noise
        curvatures = (1 / variances - 1 / true - known[places] / noise).clip(min=0)
        return (
            np.where(np.abs(slopes) > 1e-6, slopes, 0),
            curvatures,
            left / np.sqrt(np.outer(variances, variances)),
        )

    @cached_property
    def _independent(self) -> bool:
        return bool(np.count_nonzero(np.abs(self.true) + np.abs(self.noise)) == len(self.variables))


def _root(correlation: Array) -> Array:
    """Cholesky's, so that each variable leans on the earlier scores alone."""
    return np.linalg.cholesky(nearest_covariance(correlation, 1e-9))


@lru_cache(maxsize=16)
def _scores(count: int, dimensions: int) -> Array:
    """Standard normal ones from a scrambled Sobol sequence, each amid its share of probability."""
    points = torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=0).draw(count, dtype=torch.float64)
    return ndtri((points.numpy().argsort(axis=0).argsort(axis=0) + 0.5) / count)


def _check_alone(schema: Schema, uncertainty: Uncertainty) -> None:
    """Refuse an error in a column that cannot be wrong unless others are too."""
    erring, exact = uncertainty.columns, [name for name, e in uncertainty.errors.items() if e.is_exact]
    for twins in (twins for twins in schema.number_of.items() if set(twins) <= set(erring)):
        raise InputError(f"Uncertainty: {quoted(twins)} are one variable. Give an error to just one of them.")
    try:
        check_relations(Threat(tolerance=dict.fromkeys(erring, 1)), schema.derived_search, exact, ())
    except DerivedColumnError as error:
        raise InputError(
            f'Uncertainty: in the training rows, {error.facts}. So no real error moves "{error.named}" on '
            f"its own. Fit without {quoted(error.unwanted)}, or let a formula, a pipeline or an equation "
            f"compute it from the raw column. To move it alone all the same, give {quoted(error.partners)} "
            'the error "sd:0".'
        ) from None
    others = [name for name in schema.coupled if name not in uncertainty.errors]
    if others and (names := [name for name in erring if name in schema.coupled]):
        raise InputError(
            f"Uncertainty: in the training rows, {quoted([*names, *others])} change together, as the 0/1 "
            f'indicators of one variable do. So no real error changes "{names[0]}" on its own. Fit on the '
            f'one variable. To change it alone all the same, give {quoted(others)} the error "wrong:0".'
        )
