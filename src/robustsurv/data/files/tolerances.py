"""A threat whose columns are named as a user typed them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from robustsurv.data.files.text import find_column, matches
from robustsurv.errors import InputError

_OPTIONS = {"tolerance": "--tolerance", "ranges": "--range", "fixed": "--fixed"}


class Advice(NamedTuple):
    """How to go on from asking for an amount of a category, and for changes where there is no category."""

    no_amount: str
    no_category: str


_FOR_A_FILE = Advice(
    "is a category, so it has no amount. Let categories be wrong with --category-changes 1, or assess it as "
    "a number with --number",
    "no column is a category. Name one with --category, or leave it out",
)


def match_threat(
    threat: Mapping[str, Any],
    features: Collection[str],
    numeric: Collection[str],
    dropped: Mapping[str, str],
    advice: Advice = _FOR_A_FILE,
    has_categories: bool = False,
) -> dict[str, Any]:
    """The arguments of a `Threat`, with each column spelt as `features` spells it.

    `has_categories` says that some can change although all features are `numeric`, as a 0/1 column can.
    """

    def column(name: str, key: str) -> str:
        option = _OPTIONS[key]
        if not matches(name, features) and (found := matches(name, dropped)):
            raise InputError(f'{option}: "{found[0]}" is no feature ({dropped[found[0]]}). See --keep.')
        name = find_column(name, features, option)
        if key != "fixed" and name not in numeric:
            raise InputError(f'{option}: "{name}" {advice.no_amount}.')
        return name

    if threat.get("category_changes") and len(numeric) == len(features) and not has_categories:
        raise InputError(f"--category-changes: {advice.no_category}.")
    matched = dict(threat)
    for key in _OPTIONS.keys() & threat.keys():
        names = [column(name, key) for name in threat[key]]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f'{_OPTIONS[key]}: "{name}" is given twice. Keep one.')
        matched[key] = names if key == "fixed" else dict(zip(names, threat[key].values(), strict=True))
    return matched
