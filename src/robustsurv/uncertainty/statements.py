"""An error as a user writes it, such as ``cv:5%``, and in words again."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from robustsurv.data.columns import label
from robustsurv.data.text import as_number, quoted, tidy
from robustsurv.errors import InputError
from robustsurv.uncertainty.errors import (
    CategoryError,
    ColumnError,
    ErrorScale,
    NormalMixture,
    NumberError,
    Table,
)
from robustsurv.wording import listed, significant

_OF_NUMBERS = ("sd", "cv", "bias", "mean", "spread")
_OF_CATEGORIES = ("sens", "spec", "positive", "prevalence", "wrong")
_LONG_KEYS = {"sensitivity": "sens", "specificity": "spec"}
_FORMS = '"sd:10", "cv:5%", "cv:5%,bias:-3%" or, for a category, "sens:0.9,spec:0.98" or "wrong:5%"'
_NUMBER_EXAMPLES = {"sd": "sd:10", "cv": "cv:5%", "bias": "bias:-2 or bias:3%"}
_POPULATION_EXAMPLE, _TABLE_EXAMPLE = "sd:10,mean:135,spread:20", "low as high:10%,high as low:5%"
_LARGEST = 1e100
_ROUNDING = 1e-6


class Statement:
    """What was written for one column: ``key:value`` parts between commas, or a mapping of the same.

    Attributes:
        error: What it states.
        correlations: Those of its errors with other columns' errors.
    """

    def __init__(self, column: str, given: Any) -> None:
        self.column, self.given = column, given
        self.parts: dict[str, Any] = {}
        self.table: Table = {}
        self.shares: dict[str, float] = {}
        self.correlations: dict[str, float] = {}
        for key, value in self._pairs():
            self._take(key, value)
        of_numbers = bool(self.parts.keys() & _OF_NUMBERS or self.correlations)
        if of_numbers and (self.parts.keys() & _OF_CATEGORIES or self.table or self.shares):
            self._refuse("it mixes the error of a number with that of a category")
        self.error: ColumnError = self._of_a_number() if of_numbers else self._of_a_category()

    def _refuse(self, cause: str, example: str = "") -> NoReturn:
        form = f'"{example}"'.replace(" or ", '" or "') if example else _FORMS
        given = repr(self.given) if len(repr(self.given)) <= 200 else f"{repr(self.given)[:200]}..."
        raise InputError(f'Uncertainty: "{self.column}" is {given}, but {cause}. Write it as {form}.')

    def _pairs(self) -> list[tuple[str, Any]]:
        if isinstance(self.given, Mapping) and self.given:
            return [(str(key), value) for key, value in self.given.items()]
        parts = re.split("[,;]", self.given) if isinstance(self.given, str) else [""]
        pairs = [(key, value) for key, _, value in (part.rpartition(":") for part in parts)]
        if not all(key.strip() for key, _ in pairs):
            comma = isinstance(self.given, str) and re.search(r"\d,\d+%?(,|$)", self.given)
            self._refuse("a decimal needs a point" if comma else "it does not say what kind of error it is")
        return pairs

    def _take(self, key: str, value: Any) -> None:
        key = tidy(key)
        word, _, name = key.partition(".")
        word = _LONG_KEYS.get(word.lower(), word.lower())
        if word == "table" and isinstance(value, Mapping):
            self._take_table(value)
        elif word == "prevalence" and isinstance(value, Mapping):
            self.shares |= {label(level): self._chance(word, share) for level, share in value.items()}
        elif word == "prevalence" and name:
            self.shares[name] = self._chance(word, value)
        elif word == "corr" and name:
            self.correlations[name] = self._number(word, value, f"sd:10,corr.{name}:0.5", share=False)[0]
        elif len(levels := key.split(" as ")) == 2:
            if levels[1] in self.table.setdefault(levels[0], {}) or levels[0] == levels[1]:
                self._refuse(f'"{key}" is no wrong reading, or is given twice', _TABLE_EXAMPLE)
            self.table[levels[0]][levels[1]] = self._chance(f'"{key}"', value, _TABLE_EXAMPLE)
        elif name or word not in (*_OF_NUMBERS, *_OF_CATEGORIES):
            self._refuse(f'"{key}" is none of {listed([*_OF_NUMBERS, *_OF_CATEGORIES], word="or")}')
        elif word in self.parts:
            self._refuse(f"{word} is given twice")
        else:
            self.parts[word] = value

    def _take_table(self, table: Mapping[Any, Any]) -> None:
        """A row that names its own level is whole. In any other, what is left is read rightly."""
        for true, row in table.items():
            if not isinstance(row, Mapping):
                self._refuse("a table gives each true level the chances of its readings", _TABLE_EXAMPLE)
            own = {
                label(read): self._chance("a reading's chance", c, _TABLE_EXAMPLE) for read, c in row.items()
            }
            if label(true) in own and abs((total := sum(own.values())) - 1) > 0.01 + _ROUNDING:
                self._refuse(f'the readings of a true "{true}" add up to {total:g}, not 1', _TABLE_EXAMPLE)
            self.table[label(true)] = {read: chance for read, chance in own.items() if read != label(true)}

    def _number(self, key: str, value: Any, example: str, share: bool | None = None) -> tuple[float, bool]:
        """It, and whether it was a percentage. `share` says that it must be one, or must not."""
        text = tidy(value).lower() if isinstance(value, str) else ""
        is_share = text.endswith("%")
        number = as_number(text.removesuffix("%").strip() if text else value, ".")
        if not (isinstance(value, str | Real) and abs(number) < _LARGEST):
            self._refuse(f"{key} is no finite number", example)
        if share is not None and is_share != share:
            self._refuse(f"{key} {'is in percent' if share else 'takes no percent sign'}", example)
        return (number / 100 if is_share else number), is_share

    def _chance(self, key: str, value: Any, example: str = "sens:0.9,spec:98%,prevalence:0.2") -> float:
        if not 0 <= (chance := self._number(key, value, example)[0]) <= 1:
            self._refuse(f"{key} must lie between 0 and 1, or 0% and 100%", example)
        return chance

    def _of_a_number(self) -> NumberError:
        if not self.parts.keys() & _NUMBER_EXAMPLES.keys():
            self._refuse("it has no sd, cv or bias", _POPULATION_EXAMPLE)
        sd = self._number("sd", self.parts.get("sd", 0), "sd:10 or cv:5%", share=False)[0]
        cv = self._number("cv", self.parts.get("cv", "0%"), "cv:5%", share=True)[0]
        bias, is_relative = self._number("bias", self.parts.get("bias", 0), _NUMBER_EXAMPLES["bias"])
        for key in (key for key, size in (("sd", sd), ("cv", cv)) if size < 0):
            self._refuse(f"{key} cannot be negative", _NUMBER_EXAMPLES[key])
        if cv > 10:
            self._refuse("a cv above 1000% leaves nothing of the value", _NUMBER_EXAMPLES["cv"])
        if is_relative and bias <= -1:
            self._refuse("a bias of -100% leaves nothing of the value", _NUMBER_EXAMPLES["bias"])
        # The laboratory's sd is that of its own readings, which a relative bias has stretched.
        amount, spread = sd / (1 + bias * is_relative), math.sqrt(math.log1p(cv**2))
        noise = NormalMixture((spread or amount,)) if spread or amount else None
        return NumberError(
            scale=ErrorScale(amount / spread if spread else None),
            noise=noise,
            second_noise=noise,
            bias=0.0 if is_relative else bias,
            relative_bias=bias if is_relative else 0.0,
            population=self._population(sd, cv),
        )

    def _population(self, sd: float, cv: float) -> tuple[float, float] | None:
        if not (given := self.parts.keys() & {"mean", "spread"}):
            return None
        if len(given) == 1:
            self._refuse("a population needs both its mean and its spread", _POPULATION_EXAMPLE)
        mean, spread = (
            self._number(k, self.parts[k], _POPULATION_EXAMPLE, False)[0] for k in ("mean", "spread")
        )
        if cv and not sd and mean <= 0:
            self._refuse("a cv is for positive values, and the mean is not", "cv:5%,mean:1.2,spread:0.4")
        if spread <= math.hypot(sd, cv * mean):
            self._refuse(
                "the spread, which is the standard deviation of the readings among patients, includes their "
                "errors and so must exceed those",
                _POPULATION_EXAMPLE,
            )
        return mean, spread

    def _of_a_category(self) -> CategoryError:
        parts, accuracy = self.parts, None
        is_test = bool(parts.keys() & {"sens", "spec"})
        if is_test + ("wrong" in parts) + bool(self.table) != 1:
            self._refuse("it needs just one of: sens with spec, wrong, or a table")
        if is_test and not parts.keys() >= {"sens", "spec"}:
            self._refuse("it needs both sens and spec", "sens:0.9,spec:0.98")
        if (
            is_test
            and sum(accuracy := (self._chance("sens", parts["sens"]), self._chance("spec", parts["spec"])))
            <= 1
        ):
            self._refuse("such a test does no better than chance", "sens:0.9,spec:0.98")
        for level in (level for level, row in self.table.items() if sum(row.values()) > 1 + _ROUNDING):
            self._refuse(f'the wrong readings of a true "{level}" add up to more than 1', _TABLE_EXAMPLE)
        shares = self.shares | (
            {"": self._chance("prevalence", parts["prevalence"])} if "prevalence" in parts else {}
        )
        if sum(shares.values()) > 1 + _ROUNDING or ("" in shares and len(shares) > 1):
            self._refuse("its prevalences do not fit together", "wrong:5%,prevalence.I:0.2,prevalence.II:0.5")
        return CategoryError(
            accuracy=accuracy,
            positive=label(parts["positive"]).strip() if "positive" in parts else None,
            wrong=self._chance("wrong", parts.get("wrong", 0), "wrong:5%"),
            table=self.table,
            prevalence=shares,
        )


def describe_error(error: ColumnError) -> str:
    """Such as ``CV 5%, bias +2``."""
    if error.is_exact:
        return "exact"
    if isinstance(error, NumberError) and error.as_category and error.is_graded:
        return _describe_category(error.as_category)
    return _describe_number(error) if isinstance(error, NumberError) else _describe_category(error)


def describe_noise(scale: ErrorScale, deviation: float) -> str:
    """Such as ``SD 10`` or ``CV 5%``, for a standard deviation on this scale."""
    if scale.knee is None:
        return f"SD {_digits(deviation)}"
    share = f"CV {_percent(math.sqrt(math.expm1(deviation**2)))}"
    return f"SD {_digits(scale.knee * deviation)} and {share}" if scale.knee else share


def _describe_number(error: NumberError) -> str:
    words, noise = [], error.noise or error.second_noise
    if noise:
        scale = ErrorScale(error.scale.knee and error.scale.knee * (1 + error.relative_bias))
        stretch = 1 + error.relative_bias * (scale.knee is None)
        words.append(describe_noise(scale, noise.usual_size * stretch))
        if error.second_noise and not 0.8 < error.second_noise.usual_size / noise.usual_size < 1.25:
            words[-1] += f" ({describe_noise(scale, error.second_noise.usual_size)} the second time)"
        words[-1] += " with heavy tails" * (len(noise.weights) > 1)
    if error.bias or error.relative_bias:
        size = _digits(abs(error.bias)) if error.bias else _percent(abs(error.relative_bias))
        words.append(f"bias {'+' if error.bias + error.relative_bias > 0 else '-'}{size}")
    if error.drift:
        size = (
            _digits(abs(error.drift)) if error.scale.knee is None else _percent(abs(math.expm1(error.drift)))
        )
        words.append(f"second readings typically {size} {'higher' if error.drift > 0 else 'lower'}")
    return ", ".join(words)


def _describe_category(error: CategoryError) -> str:
    if error.pairs and error.reference and len(error.levels) == 2:
        counts = np.array([[error.pairs.get(a, {}).get(b, 0) for b in error.levels] for a in error.levels])
        counts = counts if error.reference == "first" else counts.T
        misread = [
            f'"{level}" misread in {_percent(1 - row[at] / row.sum())}'
            for at, (level, row) in enumerate(zip(error.levels, counts, strict=True))
            if row.any()
        ]
        return listed(misread)
    if error.pairs:
        return f"two readings differ in {_percent(error.rate)}"
    if error.accuracy:
        positive = f" for {quoted([error.positive])}" * bool(error.positive)
        return (
            f"sensitivity {_percent(error.accuracy[0])}, specificity {_percent(error.accuracy[1])}{positive}"
        )
    if not error.table:
        return f"wrong in {_percent(error.wrong)}"
    misread = [
        f'"{a}" read as "{b}" in {_percent(c)}' for a, row in error.table.items() for b, c in row.items() if c
    ]
    return listed(misread, 4)


def _digits(number: float) -> str:
    return f"{significant(number, 3):g}"


def _percent(share: float) -> str:
    return f"{_digits(100 * share)}%"
