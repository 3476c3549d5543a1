"""A threat whose columns are named as a user typed them."""

from collections.abc import Collection, Mapping
from typing import Any

from robustsurv.data.files.text import find_column, matches
from robustsurv.errors import InputError

# With no tolerance given, numbers move by this many standard deviations.
DEFAULT_EPS = 0.1
_OPTIONS = {"tolerance": "--tolerance", "ranges": "--range", "fixed": "--fixed"}


def match_threat(
    threat: Mapping[str, Any], features: Collection[str], numeric: Collection[str], dropped: Mapping[str, str]
) -> dict[str, Any]:
    """The arguments of a `Threat`, with each column spelt as `features` spells it."""

    def column(name: str, key: str) -> str:
        option = _OPTIONS[key]
        if not matches(name, features) and (found := matches(name, dropped)):
            raise InputError(f'{option}: "{found[0]}" is no feature ({dropped[found[0]]}). See --keep.')
        name = find_column(name, features, option)
        if key != "fixed" and name not in numeric:
            raise InputError(
                f'{option}: "{name}" is a category, so it has no amount. Let categories be wrong with '
                "--category-changes 1, or assess it as a number with --number."
            )
        return name

    if threat.get("category_changes") and len(numeric) == len(features):
        raise InputError(
            "--category-changes: no column is a category. Name one with --category, or leave it out."
        )
    matched = dict(threat)
    for key in _OPTIONS.keys() & threat.keys():
        names = [column(name, key) for name in threat[key]]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f'{_OPTIONS[key]}: "{name}" is given twice. Keep one.')
        matched[key] = names if key == "fixed" else dict(zip(names, threat[key].values(), strict=True))
    return matched
