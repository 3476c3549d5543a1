"""How wrong the inputs may be. One `Threat` serves training, attack and certificate."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real

from robustsurv.errors import InputError

Limits = tuple[float | None, float | None]


@dataclass(frozen=True, kw_only=True)
class Threat:
    """The inputs that each row might really have had.

    A score keeps an imputed value as it is, while a patient's band spans what that value may be.

    Args:
        eps: Every numeric column moves by up to `eps` training standard deviations. A column of two values,
            such as 0 and 1, is a category instead, unless it has a tolerance.
        tolerance: Named numeric columns move by an amount in their own units (``2``) or by a share of their
            value (``"10%"``), or by both together (``"2+10%"``). It overrides `eps` for those columns.
        ranges: The lowest and highest valid value of numeric columns; None leaves an end open. Errors
            stay inside, and so does a missing value.
        fixed: Columns that never move.
        category_changes: Up to this many categorical fields of a row change to another level seen in
            training. 0 keeps every category as it is. None asks for the SAWAR paper's ball, in which `eps`
            also moves the 0/1 columns of categories, to values that no patient has.
        categories: The only categories that `category_changes` may change. By default all may.
        level: None for hard limits. For the box of an `Uncertainty`, the chance that it holds all of a
            patient's errors. A band over such a box is called likely, and never proved.

    Outside the paper's ball, a variable that is stored both as a number and as a category moves as one.

    Example:
        >>> from robustsurv import Threat
        >>> Threat(eps=0.1).keeps_categories_valid  # every number, by a tenth of its standard deviation
        True
        >>> threat = Threat(tolerance={"age": 2, "creatinine": "10%"}, ranges={"age": (18, None)})
        >>> threat.scaled(2).tolerance
        {'age': 4.0, 'creatinine': '20.0%'}
        >>> threat.only(["age"], ["age", "creatinine"]).fixed
        ('creatinine',)
    """

    eps: float = 0.0
    tolerance: Mapping[str, float | str] = field(default_factory=dict)
    ranges: Mapping[str, Limits] = field(default_factory=dict)
    fixed: Sequence[str] = ()
    category_changes: int | None = 0
    categories: Sequence[str] | None = None
    level: float | None = None

    def __post_init__(self) -> None:
        if not _is_size(self.eps):
            raise InputError(f"Threat: eps must be a finite number, 0 or more, not {self.eps!r}.")
        changes = self.category_changes
        if changes is not None and not (isinstance(changes, Integral) and changes >= 0):
            raise InputError(f"Threat: category_changes must be a whole number, 0 or more, not {changes!r}.")
        if self.level is not None and not (_is_size(self.level) and 0 < self.level < 1):
            raise InputError(f"Threat: level must lie between 0 and 1, such as 0.95, not {self.level!r}.")
        # Plain copies make equal threats compare equal, also after a round trip through JSON.
        object.__setattr__(self, "fixed", _names(self.fixed))
        object.__setattr__(self, "categories", None if self.categories is None else _names(self.categories))
        object.__setattr__(self, "tolerance", {str(c): amount for c, amount in self.tolerance.items()})
        object.__setattr__(self, "ranges", {str(c): _limits(c, ends) for c, ends in self.ranges.items()})
        for column in self.tolerance:
            self.allowance(column)
            if column in self.fixed:
                raise InputError(f'Threat: "{column}" is fixed and also has a tolerance. Keep one of them.')

    @property
    def keeps_categories_valid(self) -> bool:
        """False for the paper's ball, in which a patient can be a little less male."""
        return self.eps == 0 or self.category_changes is not None

    @property
    def allows_error(self) -> bool:
        """Whether any recorded value may be wrong. Ranges and fixed columns only limit errors."""
        return bool(self.eps or self.category_changes or any(any(self.parts(c)) for c in self.tolerance))

    def parts(self, column: str) -> tuple[float, float]:
        """A column's tolerance as an amount and a share of the value, which add up. Most have just one."""
        given = self.tolerance[column]
        text = given.strip().removeprefix("±") if isinstance(given, str) else None
        if text and text.startswith("+"):
            raise InputError(
                f'Threat: the tolerance of "{column}" is {given!r}, but a tolerance goes both ways. '
                "Give it without a sign."
            )
        written: Sequence[float | str] = (given if text is None else text), 0
        if text and text.endswith("%"):
            written = [0, *re.split(r"(?<![eE])\+", text[:-1], maxsplit=1)][-2:]
        try:
            amount, percent = map(float, written)
        except (TypeError, ValueError):
            amount = percent = math.nan
        if not (_is_size(amount) and _is_size(percent)):
            raise InputError(
                f'Threat: the tolerance of "{column}" is {given!r}. '
                'Give an amount such as 2 or a share such as "10%", 0 or more.'
            )
        return amount, percent / 100

    def allowance(self, column: str) -> tuple[float, bool]:
        """A column's tolerance, or the share of its two `parts`, and whether that is a share."""
        amount, share = self.parts(column)
        relative = bool(share) or (not amount and str(self.tolerance[column]).strip().endswith("%"))
        return (share if relative else amount), relative

    def fixed_among(self, categories: Iterable[str]) -> set[str]:
        """The `fixed` columns, and those of a table's `categories` that may not change."""
        return {*self.fixed, *(() if self.categories is None else set(categories) - set(self.categories))}

    def scaled(self, factor: float) -> "Threat":
        """The threat with `eps` and every tolerance multiplied. At 0 nothing moves, not even a category.

        Args:
            factor: The multiplier, 0 or more.

        Returns:
            A new `Threat`.
        """
        tolerance: dict[str, float | str] = {}
        for column in self.tolerance:
            (amount, share), relative = self.parts(column), self.allowance(column)[1]
            written = f"{amount * factor}+" * bool(amount) + f"{100 * share * factor}%"
            tolerance[column] = written if relative else amount * factor
        changes = self.category_changes if factor > 0 else 0
        return replace(self, eps=self.eps * factor, tolerance=tolerance, category_changes=changes)

    def only(self, names: Collection[str], columns: Iterable[str]) -> "Threat":
        """The threat under which, of all the `columns`, only these `names` may move.

        Args:
            names: The columns that keep their errors.
            columns: All of the model's columns.

        Returns:
            A new `Threat`, in which the other columns are fixed.
        """
        return replace(
            self,
            tolerance={name: amount for name, amount in self.tolerance.items() if name in names},
            fixed=[name for name in columns if name not in names or name in self.fixed],
        )


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _is_size(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _limits(column: str, ends: Sequence[float | None]) -> Limits:
    try:
        low, high = (None if end is None else float(end) for end in ends)
        ordered = (-math.inf if low is None else low) <= (math.inf if high is None else high)
    except (TypeError, ValueError):
        ordered = False
    if not ordered:
        raise InputError(f'Threat: the range of "{column}" is {ends!r}. Give (lowest, highest).')
    return low, high
