"""The report stage: figures/ and the benchmark's page."""

import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment

from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.layouts import DIRECTIONS, counted, listed
from robustsurv.benchmark.summary.missing import inapplicable_sentences
from robustsurv.benchmark.summary.published import comparison, error_table
from robustsurv.benchmark.summary.standings import Standings, order_sentence, score_words, standings
from robustsurv.benchmark.summary.threats import eps_meaning, threat_meaning
from robustsurv.benchmark.summary.writing import MISSING, number
from robustsurv.report import columns, curves, gaps, wording
from robustsurv.report.answer import answer, max_hazard_check
from robustsurv.report.differences import diagrams
from robustsurv.report.frontier import Frontier
from robustsurv.report.gallery import Gallery
from robustsurv.report.pages import page_environment
from robustsurv.report.run import ReportedRun
from robustsurv.report.sheet import house_style
from robustsurv.report.studies import read_study
from robustsurv.report.sweeps import Sweep


def report(spec: ReportSpec, out: Path) -> None:
    """If an input's job did not finish, the page says so before anything else."""
    gallery = Gallery(out / "figures")
    content: dict[str, Any] = {
        "run": None,
        "failures": ["The tables were not written, so there are no scores."],
    }
    if spec.tables:
        run = ReportedRun.gather(spec)
        with house_style():
            for view in (curves.SPREAD, curves.MAX_HAZARD):
                for grid in curves.curve_grids(run, view):
                    gallery.save(grid)
            content = _content(run, gallery)
    if spec.recommends and not spec.recommendation:
        content["failures"].insert(0, "No model is recommended, as the job that chooses one did not finish.")
    studies = [read_study(name, folder) for name, folder in spec.studies.items()]
    page = (
        _environment()
        .get_template("page.html")
        .render(content, studies=studies, figure_styles=gallery.stylesheet(), version=version("robustsurv"))
    )
    (out / spec.page).write_text(page, encoding="utf-8")


def _content(run: ReportedRun, gallery: Gallery) -> dict[str, Any]:
    ranked = run.ranked_metrics if len(run.methods) > 1 else []
    published = run.parameters["data"]["split"] == "published"
    boards = {metric: standings(run, metric, every_attack=True) for metric in run.metrics}
    return {
        "run": run,
        "first_metric": headline_metrics(run)[0],
        "failures": gaps.failures(run),
        "answer": answer(run),
        "max_hazard_check": max_hazard_check(run),
        "boards": boards,
        "frontiers": {metric: _frontier(run, board, gallery) for metric, board in boards.items()},
        "overall": {
            metric: _scores(run, None, metric, gallery) for metric in run.metrics if len(run.datasets) > 1
        },
        "diagrams": {metric: gallery.show(diagrams(run, metric)) for metric in ranked},
        "datasets": [_dataset(run, name, gallery) for name in run.datasets],
        "inapplicable": inapplicable_sentences(run),
        "skipped": gaps.skipped_scores(run),
        "against_paper": error_table(run, comparison(run)) if published else None,
        "parameters": yaml.safe_dump(
            run.parameters, sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
    }


def _frontier(run: ReportedRun, board: Standings, gallery: Gallery) -> dict[str, Any] | None:
    frontier = Frontier(run, board)
    return (
        {"tiles": gallery.show(frontier.drawing()), "undrawn": frontier.undrawn} if frontier.views else None
    )


def _dataset(run: ReportedRun, name: str, gallery: Gallery) -> dict[str, Any]:
    alone, widths = run.only([name]), columns.column_widths(run, name)
    if not widths.empty:
        gallery.save(columns.column_figure(run, widths, name))
    scores = {
        metric: _scores(run, name, metric, gallery)
        | {"board": standings(alone, metric, every_attack=True) if len(run.datasets) > 1 else None}
        for metric in run.metrics
    }
    described = list(run.described(name).values())
    return {
        "name": name,
        "notes": run.provenance["datasets"].get(name),
        "changes": gaps.data_changes(run, name),
        "scores": scores,
        "sample": next((own for own in described if "bands" in own), described[0] if described else None),
        "curves": {view.name: gallery.show(curves.curves(run, name, view)) for view in curves.VIEWS},
        "without_curves": run.without_curves(name),
        "calibration": gallery.show(curves.calibration(run, name)),
        "widths": widths,
    }


def _scores(run: ReportedRun, dataset: str | None, metric: str, gallery: Gallery) -> dict[str, Any]:
    sweep = Sweep(run, dataset, metric)
    return {
        "brackets": gallery.show(sweep.brackets()) if run.has_bracket(metric) else None,
        "comparison": gallery.show(sweep.comparison()),
        "scale": sweep.scale,
    }


def _environment() -> Environment:
    environment = page_environment()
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
    environment.filters.update(number=_figure)
    environment.tests["finite"] = math.isfinite
    return environment


def _figure(value: float) -> str:
    return MISSING if math.isnan(value) else number(value).replace("inf", "∞")
