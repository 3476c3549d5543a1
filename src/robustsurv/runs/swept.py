"""Score against a parameter that was given several values."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.errors import InputError
from robustsurv.report.parameter_plot import DEFAULT, PlottedScore, Swept, value_text
from robustsurv.runs.opening import Run
from robustsurv.runs.variants import (
    Variant,
    View,
    of_grids,
    of_methods,
    of_runs,
    shared_datasets,
    shown_metric,
)
from robustsurv.wording import counted, listed


def swept(runs: Sequence[Run], parameter: str, view: View, grid: bool = False) -> Swept:
    """Across several runs; or in one run, across its methods, and failing that within their grids.

    Args:
        parameter: An option, or a key of params.yaml, whose end is enough if no other key has it.
        grid: Whether to look at the grids even if methods differ in it.
    """
    if grid and len(runs) > 1:
        raise InputError("--grid shows the grids of one run. Give one results folder.")
    first = runs[0].results
    variants = [] if grid else list(of_runs(runs, view) if len(runs) > 1 else of_methods(runs[0], view))
    known = _varied(variants)
    tuned = len(runs) == 1 and not _matches(parameter, known)
    if tuned:
        variants = list(of_grids(runs[0], view))
        known = list(dict.fromkeys([*known, *_varied(variants)]))
    key = _named(parameter, known)
    datasets, metric = shared_datasets([run.results for run in runs], view), shown_metric(first, view)
    if tuned and (view.metric or view.attack or view.eps is not None):
        raise InputError(
            f"{key} varies in a grid, whose entries have only the scores that they were tuned by. "
            "Leave out --metric, --attack and --eps."
        )
    scope = datasets[0] if len(datasets) == 1 else counted(len(datasets), "dataset")
    rows = "Validation rows or folds" if tuned else f"{first.parameters['scoring']['rows'].capitalize()} rows"
    points = list(_points(variants, key))
    return Swept(
        key,
        points if tuned else [_clipped(point, metric) for point in points],
        "Tuning score" if tuned else first.label(metric),
        f"{rows} of {scope}: means, with 95% intervals over seeds",
    )


def _named(parameter: str, known: list[str]) -> str:
    found = _matches(parameter, known)
    if len(found) > 1:
        raise InputError(f'"{parameter}" may stand for {listed(found, word="or")}. Give it in full.')
    if found:
        return found[0]
    if parameter == "eps":
        way_out = "The scores against eps are in figures/, and `robustsurv report --pdf` gives them as PDF."
    elif known:
        way_out = f"These do: {listed(known, 20)}."
    else:
        way_out = "Nothing does. Give a method a grid, or name several runs, as in results results/set-*."
    raise InputError(f'"{parameter}" does not vary here. {way_out}')


def _matches(parameter: str, known: list[str]) -> list[str]:
    if parameter in known:
        return [parameter]
    return [key for key in known if key.endswith(f".{parameter}")]


def _families(variants: Iterable[Variant]) -> dict[str, list[Variant]]:
    families: dict[str, list[Variant]] = {}
    for variant in variants:
        families.setdefault(variant.family, []).append(variant)
    return families


def _varied(variants: Iterable[Variant]) -> list[str]:
    """The settings in which some family's members differ."""
    keys = [
        key
        for family in _families(variants).values()
        for key in dict.fromkeys(key for each in family for key in each.settings)
        if len({value_text(_value(each, key)) for each in family}) > 1
    ]
    return list(dict.fromkeys(keys))


def _value(variant: Variant, key: str) -> Any:
    return variant.settings.get(key, variant.used.get(key, DEFAULT))


def _points(variants: Iterable[Variant], key: str) -> Iterator[PlottedScore]:
    """Members of a family share a line only if they agree in everything else."""
    for name, family in _families(variants).items():
        others = _varied(family)
        if key not in others:
            continue
        others.remove(key)
        seen = set()
        for variant in family:
            rest = [f"{other}={value_text(_value(variant, other))}" for other in others]
            line, value = ", ".join([name, *rest]), _value(variant, key)
            if (place := (line, json.dumps(value))) not in seen:
                seen.add(place)
                for title, score in variant.scores().items():
                    yield PlottedScore(title, line, value, score.mean, *score.interval())


def _clipped(point: PlottedScore, metric: str) -> PlottedScore:
    """As in the leaderboard, an interval ends where the metric's range does."""
    lowest, highest = scale_of(metric).limits(point.mean)
    return point._replace(low=max(point.low, lowest), high=min(point.high, highest))
