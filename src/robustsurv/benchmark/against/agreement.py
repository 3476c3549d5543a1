"""Where a planned run differs from another in something that would make their scores incomparable.

It may have fewer datasets, seeds, attacks, faults and metrics, and may train its methods as it likes.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from robustsurv.benchmark.diff.causes import changed_inputs
from robustsurv.benchmark.diff.compare import depending_on_other_eps
from robustsurv.benchmark.summary.results import Results
from robustsurv.methods.settings import Data, ScoringRules, ThreatShape
from robustsurv.wording import listed

_NAMED = 6
# The values of the keys that an earlier release did not record.
_DEFAULTS = {
    "data": Data().model_dump(mode="json"),
    "threat": {name: field.default for name, field in ThreatShape.model_fields.items()},
    "scoring": ScoringRules().model_dump(mode="json"),
}


class Difference(NamedTuple):
    """A sentence that starts with the key, and the ``KEY=VALUE`` settings that would remove its cause."""

    text: str
    settings: tuple[str, ...] = ()


def parameter_differences(own: Results, other: Results) -> list[Difference]:
    found = [*_lacking(own, other), *_eps(own, other), *_definitions(own, other)]
    found += _unequal(
        "scoring", *(_DEFAULTS["scoring"] | side.parameters["scoring"] for side in (own, other))
    )
    for dataset in (name for name in own.datasets if name in other.datasets):
        for group in ("data", "threat", "training"):
            overridden = any(
                group in side.parameters["per_dataset"].get(dataset, {}) for side in (own, other)
            )
            key = f"per_dataset.{dataset}.{group}" if overridden else group
            found += _unequal(key, *(_bearing_on_scores(side, dataset, group) for side in (own, other)))
    return list(dict.fromkeys(found))


def data_differences(checksums: Mapping[str, Any], other: Results) -> list[Difference]:
    """Between the planned run's `checksums` and those of `other`, where it has recorded any."""
    theirs, found = other.provenance.get("checksums", {}), []
    for dataset in (name for name in checksums if name in theirs):
        here, there = checksums[dataset], theirs[dataset]
        seeds = [seed for seed, own in here["splits"].items() if there["splits"].get(seed, own) != own]
        if here["table"] != there["table"]:
            text = f"the table {dataset} has the checksum {here['table']} here, and {there['table']} there."
            found.append(Difference(f"datasets: {text} So their rows, columns or values differ."))
        elif seeds:
            named = f"seed{'s' * (len(seeds) > 1)} {listed(seeds, _NAMED)}"
            found.append(Difference(f"datasets: {dataset} is split into other rows here, for {named}."))
    return found


def changed_parameters(own: Results, other: Results) -> list[str]:
    """Every key that differs, whether or not it hinders a comparison."""
    empty: dict[str, Any] = {"datasets": {}, "libraries": {}, "checksums": {}}
    keys = [
        cause.name for cause in changed_inputs({**own.provenance, **empty}, {**other.provenance, **empty})
    ]
    return keys + ["fault sizes"] * (own.fault_settings != other.fault_settings and "faults" not in keys)


def _lacking(own: Results, other: Results) -> Iterator[Difference]:
    for key in ("datasets", "attacks", "metrics", "faults"):
        here, there = getattr(own, key), getattr(other, key)
        if lacking := [name for name in here if name not in there]:
            shared = [name for name in here if name in there]
            text = f"{key}: there are no scores for {listed(lacking, _NAMED)} there."
            yield Difference(text, _settings(key, here, shared or there))
    if len(own.seeds) > len(other.seeds):
        yield _difference("seeds", len(own.seeds), len(other.seeds))
    multiples = other.parameters.get("fault_multiples", [1])
    if own.faults and other.faults and not set(own.fault_multiples) <= set(multiples):
        yield _difference("fault_multiples", own.fault_multiples, multiples)


def _eps(own: Results, other: Results) -> Iterator[Difference]:
    difference = _difference("eps", own.eps, other.listed_eps)
    if not set(own.eps) <= set(other.listed_eps) or set(own.eps).isdisjoint(other.eps):
        yield difference
    elif any(own.eps) and (attacks := depending_on_other_eps(other, own)):
        reason = f" The score of {listed(attacks)} at one eps can depend on which others are listed."
        yield difference._replace(text=difference.text + reason)


def _definitions(own: Results, other: Results) -> Iterator[Difference]:
    for kind in ("attack", "metric", "fault"):
        for name in (name for name in getattr(own, f"{kind}s") if name in getattr(other, f"{kind}s")):
            sides = [
                {kind: side.named(kind, name).source, "options": side.named(kind, name).options}
                for side in (own, other)
            ]
            yield from _unequal(f"per_{kind}.{name}", *sides)
    for name in (name for name in own.faults if name in other.faults):
        yield from _unequal(
            f"per_fault.{name}", *({"size": side.fault_setting(name).eps} for side in (own, other))
        )


def _bearing_on_scores(run: Results, dataset: str, group: str) -> dict[str, Any]:
    own = run.parameters["per_dataset"].get(dataset, {}).get(group, {})
    keys = _DEFAULTS.get(group, {}) | run.parameters[group] | own
    if group == "training":  # its eps ends the leaderboard's average, and is certified with the most effort
        return {"eps": keys["eps"]}
    if group == "data":  # the split imputes the mean unless it is told otherwise
        return keys | {"drop": sorted(keys["drop"]), "impute": keys["impute"] or "mean"}
    return keys | {"fixed": sorted(keys["fixed"])}


def _unequal(group: str, here: Mapping[str, Any], there: Mapping[str, Any]) -> list[Difference]:
    return [_difference(f"{group}.{key}", here[key], there[key]) for key in here if here[key] != there[key]]


def _difference(key: str, here: Any, there: Any) -> Difference:
    return Difference(f"{key}: {_text(here)} here, and {_text(there)} there.", _settings(key, here, there))


def _settings(key: str, here: Any, there: Any) -> tuple[str, ...]:
    """A mapping is emptied first, since ``--set`` would merge the two."""
    emptied = (f"{key}={{}}",) if here and there and isinstance(here, dict) else ()
    return (*emptied, f"{key}={_text(there)}")


def _text(value: Any) -> str:
    """As YAML."""
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) and value.isidentifier() else json.dumps(value)
