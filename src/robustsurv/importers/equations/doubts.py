"""What an equation leaves unsaid about its columns, where the rows show that it matters."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from robustsurv.data.columns import label, numbers
from robustsurv.data.files.questions import Answer, DoubtError, FileQuestion
from robustsurv.data.files.spelling import NO_NUMBER, canonical_level
from robustsurv.data.files.text import quoted
from robustsurv.errors import InputError

# Stands for every level that an equation does not name, where nothing says which there are.
OTHER_LEVEL = "(any other)"
_MOST_RECODES = 12
# In fewer rows, only these values suggest codes. Any one patient's age is a column with one value.
_FEWEST_ROWS, _USUAL_CODES = 10, {0, 1, 2, 9}


class UnlistedLevelsError(InputError):
    """Rows have levels of a text column that the equation neither names nor lists."""

    def __init__(self, column: str, named: Collection[str], others: Collection[str]) -> None:
        super().__init__(column, named, others)
        self.column, self.named, self.others = column, sorted(named), sorted(others)

    def __str__(self) -> str:
        return (
            f'the equation asks whether "{self.column}" is {quoted(self.named)}, but the rows have '
            f"{quoted(self.others)}. Spell both alike. If they are different levels, list all that it can "
            f"have in the equation, as in levels: {{{self.column}: [{', '.join(self.named)}, ...]}}."
        )

    def as_question(self, path: Path) -> DoubtError:
        """For the rows of a file, which options can recode."""
        name, choices = self.column, dict[str, Answer]()
        meant = {cell: level for cell in self.others if (level := _spelt_alike(cell, self.named))}
        unknown = [cell for cell in self.others if _means_unknown(cell)]
        if len(self.others) <= _MOST_RECODES:
            rest = dict.fromkeys((c for c in self.others if c not in (*meant, *unknown)), OTHER_LEVEL)
            said = [f'"{cell}" is "{level}"' for cell, level in meant.items()]
            said += [f"{quoted(unknown)} is a missing value"] * bool(unknown)
            if said:
                said += [f"{quoted(rest)} is another level"] * bool(rest)
                answer = {"recode": {name: meant | rest}, "missing": [f"{name}={cell}" for cell in unknown]}
                choices[", and ".join(said)] = answer
            apart = {"recode": {name: dict.fromkeys(self.others, OTHER_LEVEL)}}
            choices[f"they all differ from {quoted(self.named)}"] = apart
        seen = f"{str(self)[0].upper()}{str(self)[1:]}"
        return DoubtError(path, [FileQuestion(name, seen, choices, ranked=bool(meant or unknown))])


def check_levels(name: str, named: Collection[str], column: pd.Series, whole_table: bool) -> None:
    """An equation that tests for "f" can take one other level for the alternative, but it cannot tell two.

    Args:
        column: As it was read, so with the `named` levels spelt as the equation does.
        whole_table: False for what may be a few of its rows, in which a named level can well be absent.
    """
    seen, named = set(map(label, column.dropna().unique())), set(named) - {OTHER_LEVEL}
    others = seen - named - {OTHER_LEVEL}
    suspect = any(_means_unknown(cell) or _spelt_alike(cell, named) for cell in others)
    if len(others) > 1 or suspect or (whole_table and others and named - seen):
        raise UnlistedLevelsError(name, named, others)


def check_codes(
    frame: pd.DataFrame,
    undeclared: Collection[str],
    codes: Mapping[str, set[float]],
    ranges: Mapping[str, Collection[float]],
) -> None:
    """Refuse changes of category while one of the `undeclared` numbers may be a category.

    That is one of the `codes`, or one whose values look like a flag's. If it has one of the `ranges`, they
    must be its ends.
    """
    for name in undeclared:
        cells = numbers(frame[name].dropna())
        values = set(cells.tolist())
        is_flag = values <= _USUAL_CODES or (len(values) <= 2 and len(cells) >= _FEWEST_ROWS)
        if name in codes or (values and is_flag and values <= set(ranges.get(name, values))):
            shown = values | codes.get(name, set())
            listed = ", ".join(map(label, sorted(shown if len(shown) > 1 else shown | {0, 1})))
            raise InputError(
                f'Threat: a category may be wrong, and the equation does not say whether "{name}" is one. '
                f"If it is, list all its codes there, as in levels: {{{name}: [{listed}]}}. If it is a "
                "measurement, give it a tolerance, or list it as fixed."
            )


def _means_unknown(cell: str) -> bool:
    return canonical_level(cell).strip("[]()") in NO_NUMBER


def _spelt_alike(cell: str, named: Collection[str]) -> str | None:
    """The one named level that is the `cell` abbreviated, or written out. "ii" is no longer form of "i"."""
    cell = canonical_level(cell)

    def is_alike(level: str) -> bool:
        short, long = sorted((cell, canonical_level(level)), key=len)
        return long.isalpha() and long.startswith(short) and bool(set(long) - set("ivxabc"))

    alike = [level for level in named if is_alike(level)]
    return alike[0] if len(alike) == 1 else None
