"""`Uncertainty`: the random errors of a set of columns, and the box that is likely to hold them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

from robustsurv.data.schema import Schema
from robustsurv.data.text import find_column, matches, quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, check_level
from robustsurv.threat import Limits, Threat
from robustsurv.uncertainty.errors import CategoryError, ColumnError, NumberError, Reference
from robustsurv.uncertainty.statements import Statement, describe_error
from robustsurv.wording import listed, significant

_CORRELATION_EXAMPLE = 'correlations={("sbp", "dbp"): 0.6}, or "sd:10,corr.dbp:0.6"'


@dataclass(frozen=True, init=False, repr=False)
class Uncertainty:
    """Measurement errors as a laboratory states them. Unlike a `Threat`'s, they have no hard limit.

    A column's error is text of ``key:value`` parts between commas, or a dictionary of the same:

    - ``sd:10`` is normal noise in the column's unit, and ``cv:5%`` is log-normal noise with that coefficient
      of variation. With both, the variances add.
    - ``bias:2`` or ``bias:-3%`` says by how much the readings are too high on average.
    - ``mean:135,spread:20`` states the mean and the standard deviation of the readings among patients. By
      default their distribution is that of the model's training rows.
    - ``sens:0.9,spec:0.98`` is for two levels. ``positive:LEVEL`` names the one that the test looks for,
      unless that is 1, yes or true. ``prevalence:0.2`` is its true share, by default from the training rows.
    - ``wrong:5%`` is the chance of any other level. ``I as II:10%,II as I:5%`` gives the chance that a true
      level is read as another, and so does ``{"table": {"I": {"II": 0.1}, "II": {"I": 0.05}}}``.
      ``prevalence.I:0.3`` is one level's true share.

    Errors of two numbers may be correlated, as in ``corr.dbp:0.6``. Whole numbers stay whole, a short scale
    such as a stage keeps its ends, an amount that was never negative stays so, and every value keeps to its
    range. A formula or a pipeline takes the error of its raw column. A bias is relative to the training rows,
    except in `assess`, where those are the rows that have it.

    **The error-free values** follow Bayes' rule, under a population that is stored with the model or stated:

    1. A model keeps about 40 smoothed quantiles of each number, each the mean of at least five values. It
       also keeps the counts of each category's levels, and for up to 100 columns, their rank correlations. A
       model that was saved in format 1 or 2 has none, and centres on the reading.
    2. The training rows are taken to have had the same noise. Taking it out of those quantiles gives a
       mixture of up to five normal distributions (Bovy, Hogg and Roweis, Annals of Applied Statistics, 2011).
       Where they crowd closer than that noise allows, they are taken to have had less.
    3. A patient's other readings tell of each input through a normal copula. A missing input is drawn from
       that alone.
    4. Every patient gets the same 1,024 quasi-random draws, so results repeat.

    **Limits.**

    - Training rows that had less noise than is stated are noticed only if they crowd too closely for it, or
      if it is over 70% of their variance.
    - On a scale of a few whole steps, an ``sd`` well under one step can overstate the changes of side by a
      quarter. A table of misclassification is exact.
    - A category tells of other inputs only through the order of its levels. If those have no order, a missing
      value's range can be too wide, or lie off its centre. Beside a number that two levels split cleanly,
      extreme readings' ranges are too narrow.
    - An equation answers for a blank only if it has an ``if_missing`` value, from which the recorded risk
      comes, and for a number also a range or a population.

    Args:
        errors: The error of each column that has one. All others are exact.
        correlations: Of two numbers' errors, as in ``{("sbp", "dbp"): 0.6}``. Others are independent.
        ranges: The lowest and highest valid value of numbers, as in a `Threat`.

    Example:
        >>> from robustsurv import Uncertainty
        >>> lab = Uncertainty({"sbp": "sd:10", "creatinine": "cv:5%", "smoker": "sens:0.9,spec:0.98"})
        >>> lab
        Uncertainty(sbp: SD 10; creatinine: CV 5%; smoker: sensitivity 90%, specificity 98%)
        >>> lab.threat(level=0.95).tolerance
        {'sbp': 22.37, 'creatinine': '11.83%'}
    """

    errors: dict[str, ColumnError]
    correlations: dict[tuple[str, str], float]
    ranges: dict[str, Limits]

    def __init__(
        self,
        errors: Mapping[str, Any],
        correlations: Mapping[tuple[str, str], float] | None = None,
        ranges: Mapping[str, Limits] | None = None,
    ) -> None:
        examples = {
            "errors": (errors, '{"sbp": "sd:10", "creatinine": "cv:5%"}'),
            "correlations": ({} if correlations is None else correlations, '{("sbp", "dbp"): 0.6}'),
            "ranges": ({} if ranges is None else ranges, '{"nodes": (0, None)}'),
        }
        for name, (given, example) in examples.items():
            if not isinstance(given, Mapping):
                raise InputError(
                    f"Uncertainty: {name} must be a dictionary, such as {example}, not {given!r}."
                )
        known, pairs = dict[str, ColumnError](), list((correlations or {}).items())
        for name, given in ((str(name), given) for name, given in errors.items()):
            if isinstance(given, NumberError | CategoryError):
                known[name] = given
                continue
            statement = Statement(name, given)
            known[name] = statement.error
            pairs += [((name, other), size) for other, size in statement.correlations.items()]
        object.__setattr__(self, "errors", known)
        object.__setattr__(self, "correlations", _checked_correlations(pairs, known))
        try:
            object.__setattr__(self, "ranges", Threat(ranges=ranges or {}).ranges)
        except InputError as error:
            raise InputError(str(error).replace("Threat:", "Uncertainty:", 1)) from None
        self._check_possible()

    @classmethod
    def from_replicates(cls, first: Any, second: Any, *, reference: Reference = None) -> Self:
        """Learn the errors from two readings of the same patients. It keeps no patient's values.

        A number's errors keep the tails, correlations and mean of the differences, as amounts or as shares,
        whichever depends less on the value. A category, or a number of two values, keeps the table of the
        second reading given the first. That tells of the true level only with a `reference`. Where the
        second readings vary more than the first, they get more of the noise.

        Args:
            first: Readings like those that the model is given, as a dataframe. Columns that `second` lacks
                are exact.
            second: The same patients in the same order. A pair with a missing reading is not used, and each
                column needs 10 whole ones.
            reference: ``"first"`` or ``"second"``, if that one is the true value. By default both err alike.

        Returns:
            An `Uncertainty`. A model uses those of its columns that it has.

        Example:
            >>> import numpy as np
            >>> import pandas as pd
            >>> from robustsurv import Uncertainty
            >>> generator = np.random.default_rng(0)
            >>> true = generator.normal(135, 20, 2000)
            >>> first, second = (pd.DataFrame({"sbp": generator.normal(true, 10)}) for _ in range(2))
            >>> round(Uncertainty.from_replicates(first, second).errors["sbp"].noise.deviation)
            10
        """
        # Only here, since scipy's optimiser takes long to load.
        from robustsurv.uncertainty.replicates import learn_errors

        return cls(*learn_errors(first, second, reference))

    def __repr__(self) -> str:
        described = "; ".join(f"{name}: {words}" for name, words in self.describe().items())
        return f"Uncertainty({described or 'no errors'})"

    def __or__(self, other: "Uncertainty | Mapping[str, Any]") -> Self:
        """Both's errors. Where they share a column, the `other`'s count."""
        other = as_uncertainty(other)
        replaced = {found for name in other.errors for found in matches(name, self.errors)}
        own = self.only(self.errors.keys() - replaced)
        return type(self)(
            own.errors | other.errors, own.correlations | other.correlations, own.ranges | other.ranges
        )

    @property
    def columns(self) -> list[str]:
        """Those that have an error."""
        return [name for name, error in self.errors.items() if not error.is_exact]

    @property
    def without_truth(self) -> list[str]:
        """The categories of which it knows only what a second reading would show."""
        categories = ((name, e) for name, e in self.errors.items() if isinstance(e, CategoryError))
        return [name for name, e in categories if e.pairs and not e.reference and not e.is_exact]

    def describe(self) -> dict[str, str]:
        """The errors in words.

        Returns:
            Text for each of the `columns`.

        Example:
            >>> from robustsurv import Uncertainty
            >>> Uncertainty({"creatinine": "cv:5%,bias:0.1"}).describe()
            {'creatinine': 'CV 5%, bias +0.1'}
        """
        return {name: describe_error(self.errors[name]) for name in self.columns}

    def only(self, columns: Collection[str]) -> Self:
        """The same errors in these `columns`, and none in others."""
        return type(self)(
            {name: error for name, error in self.errors.items() if name in columns},
            {pair: size for pair, size in self.correlations.items() if set(pair) <= set(columns)},
            self.ranges,
        )

    def scaled(self, factor: float, columns: Collection[str] | None = None) -> Self:
        """A noisier or a more precise laboratory. Biases stay as they are.

        Args:
            factor: Multiplies each standard deviation, and each chance of a wrong level up to a half.
            columns: Those that change. By default all.

        Returns:
            A new `Uncertainty`.

        Example:
            >>> from robustsurv import Uncertainty
            >>> Uncertainty({"sbp": "sd:10", "grade": "wrong:4%"}).scaled(0.5)
            Uncertainty(sbp: SD 5; grade: wrong in 2%)
        """
        if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
            raise InputError(f"factor must be a finite number, 0 or more, not {factor!r}.")
        names = self.errors if columns is None else [columns] if isinstance(columns, str) else columns
        chosen = {find_column(name, self.errors, "Uncertainty.scaled") for name in names}
        errors = {name: e.scaled(factor) if name in chosen else e for name, e in self.errors.items()}
        return type(self)(errors, self.correlations, self.ranges)

    def for_columns(self, schema: Schema) -> Self:
        """As a model with this ``schema_`` takes it: in its spelling, with no learnt errors of others."""
        errors: dict[str, ColumnError] = {}
        spelt = {}
        for typed, error in self.errors.items():
            if error.pairs and not matches(typed, schema.columns):
                continue
            name = spelt[typed] = find_column(typed, schema.columns, "Uncertainty")
            if name in errors:
                raise InputError(f'Uncertainty: "{name}" is given twice. Keep one.')
            errors[name] = _of_its_kind(name, error, schema)
        if self.columns and not errors:
            raise InputError(
                f"Uncertainty: the replicates have {quoted(self.columns)}, and the model takes none of "
                f"these. Its columns are {quoted(schema.columns)}."
            )
        numbers = {typed for typed, name in spelt.items() if isinstance(errors[name], NumberError)}
        pairs = {(spelt[a], spelt[b]): c for (a, b), c in self.correlations.items() if {a, b} <= numbers}
        ranges = {find_column(n, schema.numbers, "Uncertainty: ranges"): e for n, e in self.ranges.items()}
        return type(self)(errors, pairs, ranges)

    def threat(self, level: float = 0.95) -> Threat:
        """A box that holds all of a patient's errors at least this often. Columns without errors are fixed.

        The numbers share the level by Šidák's rule, which holds for any correlations, and a bias widens a
        tolerance. So many of the categories with errors may change as the level needs. A band over this box
        is *likely* to hold the error-free risk, and proves nothing of errors that leave the box. For a model
        that takes only some of the columns, use ``model.with_uncertainty(lab).uncertainty_.threat()``.

        Args:
            level: The least chance, over the errors of one patient's readings.

        Returns:
            A `Threat` with that ``level``, for certificates, attacks and defences.

        Example:
            >>> from robustsurv import Uncertainty
            >>> Uncertainty({"sbp": "sd:10,bias:3"}).threat(0.95).tolerance
            {'sbp': 22.6}
        """
        check_level(level)
        errors = {name: self.errors[name] for name in self.columns}
        numbers = {name: error for name, error in errors.items() if isinstance(error, NumberError)}
        rates = {name: e.highest_rate for name, e in errors.items() if isinstance(e, CategoryError)}
        noisy = sum(bool(error.noise or error.second_noise) for error in numbers.values())
        at_most = np.ones(1)
        for rate in rates.values():
            at_most = np.convolve(at_most, [1 - rate, rate])
        at_most = np.append(at_most.cumsum()[:-1], 1)
        changes = int(np.argmax(at_most >= level ** (1 / (noisy + 1))))
        each = (level / at_most[changes]) ** (1 / max(noisy, 1))
        return Threat(
            tolerance={name: _tolerance(*error.tolerance(each)) for name, error in numbers.items()},
            ranges=self.ranges,
            fixed=[name for name, error in self.errors.items() if error.is_exact and not error.pairs],
            category_changes=changes,
            categories=list(rates) if changes else None,
            level=level,
        )

    def correlation(self, names: list[str]) -> Array:
        """The matrix of these columns' errors."""
        matrix, place = np.eye(len(names)), {name: j for j, name in enumerate(names)}
        for (a, b), size in self.correlations.items():
            if a in place and b in place:
                matrix[place[a], place[b]] = matrix[place[b], place[a]] = size
        return matrix

    def as_json(self) -> dict[str, Any]:
        """Dictionaries, lists, text and numbers, which `from_json` takes."""
        ranges = {
            name: [e if e is None or math.isfinite(e) else None for e in own]
            for name, own in self.ranges.items()
        }
        return {
            "errors": {name: asdict(error) for name, error in self.errors.items()},
            "correlations": [[*pair, size] for pair, size in self.correlations.items()],
            "ranges": ranges,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Undoes `as_json`."""
        reader = TypeAdapter(dict[str, Annotated[ColumnError, Field(discriminator="kind")]])
        pairs = {(first, second): size for first, second, size in stored["correlations"]}
        return cls(reader.validate_python(stored["errors"]), pairs, stored["ranges"])

    def _check_possible(self) -> None:
        names = list(dict.fromkeys(name for pair in self.correlations for name in pair))
        if names and np.linalg.eigvalsh(self.correlation(names))[0] < -1e-9:
            raise InputError(
                f"Uncertainty: no errors can have these correlations among {quoted(names)}. Two columns that "
                "each follow a third closely must follow each other too, and a pair that is not given has 0. "
                f"Give every pair, as in {_CORRELATION_EXAMPLE}."
            )


def as_uncertainty(given: Any, name: str = "uncertainty") -> Uncertainty:
    """An `Uncertainty`, or the dictionary of its errors."""
    if not isinstance(given, Uncertainty | Mapping):
        raise InputError(
            f'{name} must be an Uncertainty, such as Uncertainty({{"sbp": "sd:10"}}), not {given!r}.'
        )
    return given if isinstance(given, Uncertainty) else Uncertainty(given)


def _checked_correlations(
    pairs: list[tuple[Any, Any]], errors: Mapping[str, ColumnError]
) -> dict[tuple[str, str], float]:
    found: dict[tuple[str, str], float] = {}
    for pair, size in pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and pair[0] != pair[1]):
            raise InputError(f"Uncertainty: {pair!r} is no pair of columns. Write {_CORRELATION_EXAMPLE}.")
        place = f"Uncertainty: the correlation of {quoted(pair)}"
        if not (isinstance(size, Real) and -1 <= float(size) <= 1):
            raise InputError(
                f"{place} is {size!r}, but must lie between -1 and 1. Write {_CORRELATION_EXAMPLE}."
            )
        names = [own[0] if len(own := matches(str(name), errors)) == 1 else None for name in pair]
        if lacking := [
            t for t, n in zip(pair, names, strict=True) if not isinstance(errors.get(n or ""), NumberError)
        ]:
            raise InputError(f'{place} needs an sd or a cv for {quoted(lacking)}, as in "sd:10".')
        first, second = sorted(map(str, names))
        if found.setdefault((first, second), float(size)) != size:
            raise InputError(f"{place} is given twice, and differently. Keep one.")
    return found


def _of_its_kind(name: str, error: ColumnError, schema: Schema) -> ColumnError:
    """Learnt errors follow the model in whether a column of a few values is a category."""
    if isinstance(error, CategoryError):
        return error
    has_levels = name in schema.levels
    if error.as_category and schema.is_category(name):
        return error.as_category
    if has_levels and not error.is_exact:
        forms = ['"sens:0.9,spec:0.98"'] * (len(schema.levels[name]) == 2) + ['"wrong:5%"']
        raise InputError(
            f'Uncertainty: "{name}" is a category in the model, with the levels '
            f"{quoted(schema.levels[name])}, so it has no sd, cv or bias. Write its error as "
            f"{listed(forms, word='or')}."
        )
    return error


def _tolerance(amount: float, share: float) -> float | str:
    """Rounded up to four digits."""

    def rounded(size: float) -> float:
        unit = 10.0 ** (math.floor(math.log10(size)) - 3) if size else 1
        return significant(math.ceil(round(size / unit, 6)) * unit, 4)

    if not share:
        return rounded(amount)
    return f"{rounded(amount):g}+" * bool(amount) + f"{rounded(100 * share):g}%"
