"""Score against a parameter that the entries of a grid, some methods or several runs vary."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustsurv.benchmark.diff.causes import leaves
from robustsurv.benchmark.summary.headline import headline_eps, headline_metrics
from robustsurv.benchmark.summary.results import CLEAN, Results, Setting
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.benchmark.summary.significance import MeanOverSeeds, combined, over_seeds
from robustsurv.benchmark.summary.standings import leading_setting
from robustsurv.errors import InputError, unknown
from robustsurv.registry import METHODS
from robustsurv.report.parameter_plot import DEFAULT, PlottedScore, Swept, value_text
from robustsurv.report.wording import setting_title
from robustsurv.runs.opening import Run
from robustsurv.runs.trained import tuning_records
from robustsurv.wording import counted, listed

# These say what is scored, and leave each score as it is.
_SCOPE = ("datasets", "methods", "attacks", "metrics", "eps")
_NO_SCORES = ("seed", "options", "chosen", "note")


@dataclass(frozen=True)
class View:
    """Which scores to show. What is left empty follows the first run's leaderboard."""

    metric: str | None = None
    attack: str | None = None
    eps: float | None = None
    datasets: Sequence[str] = ()
    methods: Sequence[str] = ()


@dataclass(frozen=True)
class Variant:
    """One thing that was tried.

    Attributes:
        family: The name that it shares with those to which it is compared.
        settings: The options or parameters that it was given.
        used: The values that it took for others, where one value held throughout.
        scores: Gives its mean scores, by their titles.
    """

    family: str
    settings: Mapping[str, Any]
    used: Mapping[str, Any]
    scores: Callable[[], dict[str, MeanOverSeeds]]


def of_runs(runs: Sequence[Run], view: View) -> Iterator[Variant]:
    """Each method in each run. A setting is a key of params.yaml, such as ``training.eps``."""
    every = [run.results for run in runs]
    datasets, (metric, shown) = shared_datasets(every, view), _shown(every, view)
    methods = _chosen("method", view.methods, list(dict.fromkeys(m for own in every for m in own.methods)))
    for results in every:
        for method in (name for name in methods if name in results.methods):
            own = {
                section: {name: results.parameters[section].get(name, {}) for name in names}
                for section, names in (
                    ("per_method", [method]),
                    ("per_dataset", datasets),
                    ("files", datasets),
                )
            }
            given = {key: value for key, value in results.parameters.items() if key not in _SCOPE} | own
            settings = {
                key: value
                for key, value in leaves(given)
                if value is not None or not key.startswith("training.")
            }
            used = {
                f"{section}.{option}": value
                for section in ("training", f"per_method.{method}.options")
                for option, value in _used(results, method).items()
            }
            yield Variant(method, settings, used, _scorer(results, method, datasets, metric, shown))


def of_methods(run: Run, view: View) -> Iterator[Variant]:
    """Each method, in the family of its model and defence. A setting is an option of the model."""
    results = run.results
    datasets, (metric, shown) = shared_datasets([results], view), _shown([results], view)
    families = {(each.model, each.defence): name for name, each in reversed(METHODS.items())}
    for method in _chosen("method", view.methods, results.methods):
        own = results.parameters["per_method"].get(method, {})
        model, defence, options = own.get("model"), own.get("defence"), own.get("options", {})
        if not model and (known := METHODS.get(method)):
            model, defence, options = known.model, defence or known.defence, {**known.options, **options}
        if not own.get("grid"):
            family = families.get((model, defence)) or " + ".join(filter(None, [model, defence])) or method
            scores = _scorer(results, method, datasets, metric, shown)
            yield Variant(family, options, _used(results, method), scores)


def of_grids(run: Run, view: View) -> Iterator[Variant]:
    """Each entry of each method's grid, with the scores by which it was tuned. Only this run's have any."""
    results = run.results
    datasets = shared_datasets([results], view)
    for method in _chosen("method", view.methods, results.methods):
        own = results.parameters["per_method"].get(method, {})
        if not own.get("grid") or (method in results.borrowed_methods and not view.methods):
            continue
        records = [
            [tuning_records(run.trained(dataset, method, seed)) for seed in results.seeds]
            for dataset in datasets
        ]
        for index, first in enumerate(records[0][0]):
            names = [name for name in first if name not in _NO_SCORES]
            if len(names) == 2:  # the mix of one term is that term
                names.remove("score")
            scores = {
                name: _mean(results, datasets, [[seed[index][name] for seed in own] for own in records])
                for name in names
            }
            yield Variant(method, own.get("options", {}) | first["options"], {}, scores.copy)


def shared_datasets(every: Sequence[Results], view: View) -> list[str]:
    """Those asked for, or else all that every run has."""
    shared = [name for name in every[0].datasets if all(name in own.datasets for own in every)]
    if not shared:
        raise InputError("the runs share no dataset, so their scores do not compare.")
    return _chosen("dataset", view.datasets, shared)


def shown_metric(results: Results, view: View) -> str:
    return view.metric or headline_metrics(results)[0]


def _shown(every: Sequence[Results], view: View) -> tuple[str, dict[str, Setting]]:
    """The metric, and by their titles the clean setting and the attacked one."""
    first, metric = every[0], shown_metric(every[0], view)
    for results in every:
        _chosen("metric", [metric], results.metrics)
    attacked = leading_setting(first, metric)
    if view.attack or view.eps is not None:
        eps = headline_eps(first) if view.eps is None else view.eps
        attacked = Setting(view.attack or attacked.averaged or attacked.attack, eps)
    for results in every if attacked.attack != CLEAN else ():
        _chosen("attack", [attacked.averaged or attacked.attack], results.attacks)
        if not attacked.averaged and attacked.eps not in results.eps:
            known = ", ".join(f"{eps:g}" for eps in results.eps)
            raise InputError(f"a run has no scores at eps {attacked.eps:g}. Give --eps one of {known}.")
    if attacked.averaged and len({tuple(e for e in own.eps if e <= attacked.eps) for own in every}) > 1:
        raise InputError("the runs have other eps, so their averages do not compare. Give one with --eps.")
    settings = [Setting(CLEAN, 0.0)] * all(0 in results.eps for results in every)
    settings += [attacked] * (attacked.attack != CLEAN and attacked.eps > 0)
    if not settings:
        raise InputError("a run has no clean scores. Give --attack and --eps that every run has.")
    return metric, {setting_title(first, setting): setting for setting in settings}


def _scorer(
    results: Results, method: str, datasets: list[str], metric: str, shown: Mapping[str, Setting]
) -> Callable[[], dict[str, MeanOverSeeds]]:
    place = [results.datasets.index(name) for name in datasets], results.methods.index(method)
    return lambda: {
        title: _mean(results, datasets, results.comparable(setting, metric)[place])
        for title, setting in shown.items()
    }


def _mean(results: Results, datasets: list[str], values: Any) -> MeanOverSeeds:
    """Of scores by dataset and seed. It is NaN if any is missing."""
    return combined(list(map(over_seeds, np.array(values, dtype=float), map(results.overlap, datasets))))


def _used(results: Results, method: str) -> dict[str, Any]:
    used = results.provenance.get("used", {}).get(method, {})
    return {option: value for option, value in used.items() if not isinstance(value, dict)}


def _chosen(kind: str, asked: Sequence[str], known: list[str]) -> list[str]:
    for name in asked:
        if name not in known:
            raise InputError(unknown(kind, name, known))
    return list(dict.fromkeys(asked)) or known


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
