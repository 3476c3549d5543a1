"""The report stage: figures/ and the benchmark's page."""

import gc
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment

from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.summary.headline import headline_eps, headline_metrics
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.published import comparison, error_table
from robustsurv.benchmark.summary.results import eps_text, inapplicable_sentences
from robustsurv.benchmark.summary.standings import Standings, order_sentence, score_words, standings
from robustsurv.benchmark.summary.threats import eps_meaning, threat_meaning
from robustsurv.pages.frame import page_environment
from robustsurv.pages.gallery import Gallery, packed
from robustsurv.pages.sheet import Drawing, house_style
from robustsurv.report import columns, curves, wording
from robustsurv.report.answer import answer, max_hazard_check
from robustsurv.report.differences import diagrams
from robustsurv.report.frontier import Frontier
from robustsurv.report.record import data_changes, failures, skipped_scores, stated_parameters, used_tables
from robustsurv.report.run import ReportedRun
from robustsurv.report.sweeps import Sweep
from robustsurv.report.tables import figure, read_study, tables_by_eps
from robustsurv.wording import counted, listed

# The bytes of figures that the page shows even without JavaScript. Compressed, the rest take a fifth.
PLAIN_FIGURES = 600_000
Keep = Callable[[Drawing], Any]


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A figure is thousands of small objects, which Python's collector would otherwise scan many times."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_rare_collections()
def report(spec: ReportSpec, out: Path) -> None:
    """If an input's job did not finish, the page says so before anything else."""
    gallery = Gallery(out / "figures", PLAIN_FIGURES)
    content: dict[str, Any] = {
        "run": None,
        "failures": ["The tables were not written, so there are no scores."],
    }
    if spec.tables:
        content = _content(ReportedRun.gather(spec), gallery)
    if spec.recommends and not spec.recommendation:
        content["failures"].insert(0, "No model is recommended, as the job that chooses one did not finish.")
    studies = [read_study(name, folder, gallery) for name, folder in spec.studies.items()]
    page = (
        _environment()
        .get_template("page.html")
        .render(content, studies=studies, figure_styles=gallery.stylesheet(), version=version("robustsurv"))
    )
    (out / spec.page).write_text(page, encoding="utf-8")


@_rare_collections()
def write_pdfs(spec: ReportSpec, out: Path) -> None:
    """The figures once more, as PDF files beside those that `report` writes."""
    run, gallery = ReportedRun.gather(spec), Gallery(out / "figures")
    with house_style("pdf"):
        draw_figures(run, _boards(run), gallery.save, gallery.save)


def _content(run: ReportedRun, gallery: Gallery) -> dict[str, Any]:
    published, boards = run.parameters["data"]["split"] == "published", _boards(run)
    with house_style():
        figures = draw_figures(run, boards, gallery.show, gallery.save)
    alone = {name: run.only([name]) for name in run.datasets} if len(run.datasets) > 1 else {}
    by_eps = {
        "all": tables_by_eps(run),
        "datasets": {name: tables_by_eps(own) for name, own in alone.items()},
    }
    return figures | {
        "run": run,
        "first_metric": headline_metrics(run)[0],
        "first_eps": headline_eps(run),
        "failures": failures(run),
        "answer": answer(run),
        "max_hazard_check": max_hazard_check(run),
        "boards": boards,
        "by_eps": packed(json.dumps(by_eps, separators=(",", ":")).encode()),
        "datasets": [_dataset(run, name, alone.get(name)) | own for name, own in figures["drawn"].items()],
        "inapplicable": inapplicable_sentences(run),
        "skipped": skipped_scores(run),
        "against_paper": error_table(run, comparison(run)) if published else None,
        "parameters": stated_parameters(run),
        "used": used_tables(run),
    }


def _boards(run: ReportedRun) -> dict[str, Standings]:
    return {metric: standings(run, metric, every_attack=True) for metric in run.metrics}


def _dataset(run: ReportedRun, name: str, alone: ReportedRun | None) -> dict[str, Any]:
    """`alone` is the run of this dataset, if there are others."""
    described = list(run.described(name).values())
    return {
        "name": name,
        "notes": run.provenance["datasets"].get(name),
        "changes": data_changes(run, name),
        "boards": _boards(alone) if alone else {},
        "sample": next((own for own in described if "bands" in own), described[0] if described else None),
        "without_curves": run.without_curves(name),
    }


def _environment() -> Environment:
    environment = page_environment(Path(__file__).parent / "templates")
    environment.globals.update(
        words=wording, counted=counted, directions=DIRECTIONS, shown_columns=columns.SHOWN
    )
    environment.globals.update(
        order_sentence=order_sentence,
        score_words=score_words,
        listed=listed,
        eps_meaning=eps_meaning,
        threat_meaning=threat_meaning,
    )
    environment.filters.update(number=figure, eps_text=eps_text)
    environment.tests["finite"] = math.isfinite
    return environment


def draw_figures(run: ReportedRun, boards: dict[str, Standings], show: Keep, save: Keep) -> dict[str, Any]:
    """What `show` made of each figure of the page. `save` is given those that are only files."""
    ranked = run.ranked_metrics if len(run.methods) > 1 else []
    for view in (curves.SPREAD, curves.MAX_HAZARD):
        for grid in curves.curve_grids(run, view):
            save(grid)
    return {
        "frontiers": {metric: _frontier(run, board, show) for metric, board in boards.items()},
        "diagrams": {metric: show(diagrams(run, metric)) for metric in ranked},
        "drawn": {name: _dataset_figures(run, name, show, save) for name in run.datasets},
        "overall": {
            metric: _scores(run, None, metric, show) for metric in run.metrics if len(run.datasets) > 1
        },
    }


def _frontier(run: ReportedRun, board: Standings, show: Keep) -> dict[str, Any] | None:
    frontier = Frontier(run, board)
    return {"tiles": show(frontier.drawing()), "undrawn": frontier.undrawn} if frontier.views else None


def _dataset_figures(run: ReportedRun, name: str, show: Keep, save: Keep) -> dict[str, Any]:
    widths = columns.column_widths(run, name)
    if not widths.empty:
        save(columns.column_figure(run, widths, name))
    return {
        "scores": {metric: _scores(run, name, metric, show) for metric in run.metrics},
        "calibration": show(curves.calibration(run, name)),
        "curves": {view.name: show(curves.curves(run, name, view)) for view in curves.VIEWS},
        "widths": widths,
    }


def _scores(run: ReportedRun, dataset: str | None, metric: str, show: Keep) -> dict[str, Any]:
    sweep = Sweep(run, dataset, metric)
    return {
        "brackets": show(sweep.brackets()) if run.has_bracket(metric) else None,
        "comparison": show(sweep.comparison()),
        "scale": sweep.scale,
    }
