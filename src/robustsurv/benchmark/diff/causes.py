"""Which parameters, data, libraries and code differ between two runs."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

_ABSENT = "(none)"
_PACKAGE = "robustsurv"
_OURS = (_PACKAGE, "workflow_scripts")
_NAMED, _NAMED_MODULES = 8, 24
_BY_SEED = "rows_with_unseen_levels"  # It would only repeat a change in the number of seeds.


class Cause(NamedTuple):
    kind: str
    name: str
    old: str
    new: str


def changed_inputs(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Cause]:
    """From two provenance records. A library, metric or dataset counts only if both runs have it."""
    sides = [_inputs(side) for side in (old, new)]
    causes = []
    for kind in sides[0]:
        trees = [side[kind] for side in sides]
        if kind != "parameter":
            trees = [{name: tree[name] for name in trees[0] if name in trees[1]} for tree in trees]
        before, after = (dict(leaves(tree)) for tree in trees)
        causes += [
            Cause(kind, name, *_shown(before.get(name, _ABSENT), after.get(name, _ABSENT)))
            for name in before | after
            if _differs(name, before, after)
        ]
    return causes


def changed_libraries(old: Mapping[str, Any], new: Mapping[str, Any], everything: bool) -> Iterator[str]:
    """Sentences on the libraries that only one run records, whose versions cannot be compared."""
    before, after = _libraries(old), _libraries(new)
    for what, own, other in (("newly", after, before), ("no longer", before, after)):
        if names := [f"{name} {version}" for name, version in own.items() if name not in other]:
            yield f"Libraries {what} recorded: {_first(names, everything)}."


def changed_code(old: Mapping[str, Any], new: Mapping[str, Any], everything: bool) -> Iterator[str]:
    """Sentences on the modules behind the scores, the user's first. Comments and layout do not count."""
    before, after = old["code"], new["code"]
    come, gone, moved = [name for name in after if name not in before], [], {}
    for name in (name for name in before if name not in after):
        if twin := next((other for other in come if after[other] == before[name]), None):
            come.remove(twin)
            moved[twin] = name
        else:
            gone.append(name)
    groups = {
        "changed": [name for name in before if name in after and before[name] != after[name]],
        "newly used": come,
        "no longer used": gone,
        "moved unchanged": list(moved),
    }
    for lead, ours in (("Your code", False), ("Code", True)):
        for what, modules in groups.items():
            names = [name for name in modules if (name.partition(".")[0] in _OURS) == ours]
            if len(names) > _NAMED_MODULES and not everything:
                yield f"{lead} {what}: {_by_package(names)}."
            elif names:
                shown = (f"{_short(moved[n])} to {_short(n)}" if n in moved else _short(n) for n in names)
                yield f"{lead} {what}: {', '.join(shown)}."


def _inputs(run: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {
        "parameter": run["parameters"],
        "library": _libraries(run),
        "metric": {
            name: {"higher_is_better": own["higher_is_better"]} for name, own in run["metrics"].items()
        },
        "data": {
            name: {key: note for key, note in notes.items() if key != _BY_SEED}
            for name, notes in run["datasets"].items()
        },
        "checksum": dict(leaves(run.get("checksums", {}))),
    }


def _libraries(run: Mapping[str, Any]) -> dict[str, str]:
    return {canonicalize_name(name): version for name, version in run["libraries"].items()}


def _differs(name: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    """A key that one run lacks and the other leaves null or empty is one that a later version added."""
    if name in before and name in after:
        return before[name] != after[name]
    # Under `options`, a null replaces the default of a model, attack or metric, as in `max_depth: null`.
    return ".options." in name or before.get(name, after.get(name)) not in (None, [], "")


def _short(module: str) -> str:
    return module.removeprefix(f"{_PACKAGE}.")


def _by_package(modules: list[str]) -> str:
    counts = Counter(_short(name).partition(".")[0] for name in modules)
    packages = [f"{package} ({count})" for package, count in counts.most_common()]
    return f"{len(modules)} modules, in {_first(packages, everything=False)}"


def _first(names: list[str], everything: bool) -> str:
    if everything or len(names) <= _NAMED:
        return ", ".join(names)
    return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED} more"


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is no mapping, with its dotted key."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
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
