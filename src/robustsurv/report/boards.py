"""Both boards for every choice of the page's switches."""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from robustsurv.benchmark.processes import in_forks
from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.results import CLEAN, Setting, eps_text
from robustsurv.benchmark.summary.standings import (
    Standings,
    fault_standings,
    has_fault_board,
    leading_setting,
    standings_at,
)
from robustsurv.pages.gallery import packed
from robustsurv.report.run import ReportedRun

AVERAGE = "average"
# From a board to its two pieces of the page: the ranking, and the scores under each attack or fault.
Render = Callable[[Standings], list[Markup]]


class Switch(NamedTuple):
    """`options` has the text of each value, and `usual` is the value that the page opens with."""

    name: str
    label: str
    options: dict[str, str]
    usual: str


def switches(run: ReportedRun) -> list[Switch]:
    """The dataset, of which an empty one stands for all; the metric; eps; and the size of the faults."""
    datasets = {"": "All datasets"} if len(run.datasets) > 1 else {}
    datasets |= {name: name for name in run.datasets}
    metric = headline_metrics(run)[0]
    leading = leading_setting(run, metric)
    radii = {AVERAGE: f"average, {run.listed_eps[0]:g} to {leading.eps:g}"} if leading.averaged else {}
    radii |= {text: text for text in map(eps_text, run.eps)}
    sizes = {text: f"\u00d7 {text}" for text in map(eps_text, run.fault_multiples)}
    return [
        Switch("dataset", "Dataset", datasets, next(iter(datasets))),
        Switch("metric", "Metric", {name: run.label(name) for name in run.metrics}, metric),
        Switch("eps", "eps", radii, AVERAGE if leading.averaged else eps_text(leading.eps)),
        Switch("size", "Fault size", sizes, "1"),
    ]


def rendered_boards(run: ReportedRun, render: Render, cores: int) -> tuple[dict[str, list[Markup]], str]:
    """By kind of board, the pieces that the page opens with; and all pieces, packed for ``report.js``.

    The latter are nested lists, by the positions of the dataset, the metric, and the eps or the size.
    """
    dataset, metric, eps, size = switches(run)
    leading = {name: [_leading(run, name, value) for value in eps.options] for name in run.metrics}
    scored = [name if has_fault_board(run, name) else metric.usual for name in run.metrics]

    def of_dataset(name: str) -> dict[str, list[list[list[Markup]]]]:
        own = run.only([name]) if name and len(run.datasets) > 1 else run
        found = {"eps": [[render(standings_at(own, m, each)) for each in leading[m]] for m in run.metrics]}
        if run.faults:
            found["size"] = [
                [render(fault_standings(own, m, each)) for each in run.fault_multiples] for m in scored
            ]
        return found

    by_dataset = list(in_forks([partial(of_dataset, name) for name in dataset.options], cores))
    pieces = {kind: [own[kind] for own in by_dataset] for kind in by_dataset[0]}
    at = {switch.name: list(switch.options).index(switch.usual) for switch in (metric, eps, size)}
    opening = {kind: own[0][at["metric"]][at[kind]] for kind, own in pieces.items()}
    return opening, packed(json.dumps(pieces, separators=(",", ":")).encode())


def _leading(run: ReportedRun, metric: str, value: str) -> Setting:
    """What sorts the board at this value of the switch for eps."""
    usual = leading_setting(run, metric)
    if value == AVERAGE:
        return usual
    attack = (usual.averaged or usual.attack) if usual.eps else run.attacks[0]
    return Setting(attack, float(value)) if float(value) else Setting(CLEAN, 0.0)
