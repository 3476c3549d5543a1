"""The report stage: figures/ and the benchmark's page."""

import gc
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment

from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.summary.headline import headline_eps, headline_metrics
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.missing import inapplicable_sentences
from robustsurv.benchmark.summary.published import comparison, error_table
from robustsurv.benchmark.summary.results import eps_text
from robustsurv.benchmark.summary.standings import Standings, order_sentence, score_words, standings
from robustsurv.benchmark.summary.threats import eps_meaning, threat_meaning
from robustsurv.pages.frame import page_environment
from robustsurv.pages.gallery import Gallery, packed
from robustsurv.pages.sheet import house_style
from robustsurv.report import columns, gaps, wording
from robustsurv.report.answer import answer, max_hazard_check
from robustsurv.report.by_eps import figure, tables_by_eps
from robustsurv.report.figures import draw_figures
from robustsurv.report.provenance import stated_parameters, used_tables
from robustsurv.report.run import ReportedRun
from robustsurv.report.studies import read_study
from robustsurv.wording import counted, listed

# The bytes of figures that the page shows even without JavaScript. Compressed, the rest take a fifth.
PLAIN_FIGURES = 600_000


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
        "failures": gaps.failures(run),
        "answer": answer(run),
        "max_hazard_check": max_hazard_check(run),
        "boards": boards,
        "by_eps": packed(json.dumps(by_eps, separators=(",", ":")).encode()),
        "datasets": [_dataset(run, name, alone.get(name)) | own for name, own in figures["drawn"].items()],
        "inapplicable": inapplicable_sentences(run),
        "skipped": gaps.skipped_scores(run),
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
        "changes": gaps.data_changes(run, name),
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
