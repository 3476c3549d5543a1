"""Which parameters, data, libraries and code differ between two runs."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_ABSENT = "(none)"
_BY_SEED = "rows_with_unseen_levels"  # It would only repeat a change in the number of seeds.


class Cause(NamedTuple):
    kind: str
    name: str
    old: str
    new: str


def changed_inputs(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Cause]:
    """From two provenance records. A dataset's notes count only if both runs have that dataset."""
    shared = [name for name in old["datasets"] if name in new["datasets"]]
    sides = [
        {
            "parameter": side["parameters"],
            "library": side["libraries"],
            "data": {
                name: {key: note for key, note in side["datasets"][name].items() if key != _BY_SEED}
                for name in shared
            },
        }
        for side in (old, new)
    ]
    causes = []
    for kind in sides[0]:
        before, after = (dict(_leaves(side[kind])) for side in sides)
        causes += [
            Cause(kind, name, *_shown(before.get(name, _ABSENT), after.get(name, _ABSENT)))
            for name in before | after
            if before.get(name, _ABSENT) != after.get(name, _ABSENT)
        ]
    return causes


def changed_code(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[str]]:
    """The modules behind the scores, by what happened to them. Comments and layout do not count."""
    before, after = old["code"], new["code"]
    groups = {
        "changed": [name for name in before if name in after and before[name] != after[name]],
        "newly used": [name for name in after if name not in before],
        "no longer used": [name for name in before if name not in after],
    }
    return {
        what: [name.removeprefix("robustsurv.") for name in names] for what, names in groups.items() if names
    }


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _shown(before: Any, after: Any) -> tuple[str, str]:
    """Of two long lists, only the entries that the other lacks."""
    if isinstance(before, list) and isinstance(after, list) and len(_text(before + after)) > 60:
        gone, come = [v for v in before if v not in after], [v for v in after if v not in before]
        if gone or come:
            return _text(["...", *gone]), _text(["...", *come])
    return _text(before), _text(after)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or _ABSENT
    return value if isinstance(value, str) else json.dumps(value)
