"""The report stage: figures/ and the benchmark's page."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from robustsurv.benchmark.processes import in_forks
from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.summary import board_tables
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.published import comparison, error_table
from robustsurv.benchmark.summary.results import inapplicable_sentences
from robustsurv.benchmark.summary.standings import (
    Standings,
    both_boards,
    has_fault_board,
    order_sentence,
    score_words,
)
from robustsurv.benchmark.summary.threats import eps_meaning, threat_meaning
from robustsurv.pages.frame import page_environment
from robustsurv.pages.gallery import Gallery
from robustsurv.pages.sheet import Drawing, house_style
from robustsurv.report import columns, curves, wording
from robustsurv.report.answer import answer, lead_sentence, max_hazard_check
from robustsurv.report.boards import rendered_boards, switches
from robustsurv.report.commit import commit_sentences
from robustsurv.report.differences import diagrams
from robustsurv.report.frontier import Frontier
from robustsurv.report.record import data_changes, failures, skipped_scores, stated_parameters, used_tables
from robustsurv.report.run import ReportedRun
from robustsurv.report.study_sections import read_study
from robustsurv.report.sweeps import Sweep, coloured_methods
from robustsurv.wording import counted, listed

# The bytes of figures that the page shows even without JavaScript. Compressed, the rest take a fifth.
PLAIN_FIGURES = 600_000
Draw = Callable[[], Drawing]


@dataclass(eq=False)
class _Figure:
    """A template shows its `tiles`, once it is drawn."""

    draw: Draw
    in_page: bool
    tiles: Markup = field(default_factory=Markup)

    def __html__(self) -> Markup:
        return self.tiles


class _Figures(list[_Figure]):
    """They are listed before any is drawn, so that several cores can draw them."""

    def add(self, draw: Draw, in_page: bool = True) -> _Figure:
        self.append(_Figure(draw, in_page))
        return self[-1]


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
def report(spec: ReportSpec, out: Path, cores: int = 1) -> None:
    """If an input's job did not finish, the page says so before anything else."""
    gallery, environment = Gallery(out / "figures", PLAIN_FIGURES), _environment()
    content: dict[str, Any] = {
        "run": None,
        "failures": ["The tables were not written, so there are no scores."],
    }
    if spec.tables:
        content = _content(ReportedRun.gather(spec), gallery, environment, cores)
    if spec.recommends and not spec.recommendation:
        content["failures"].insert(0, "No model is recommended, as the job that chooses one did not finish.")
    studies = [read_study(name, folder, gallery) for name, folder in spec.studies.items()]
    page = environment.get_template("page.html").render(
        content, studies=studies, figure_styles=gallery.stylesheet, version=version("robustsurv")
    )
    (out / spec.page).write_text(page, encoding="utf-8")


@_rare_collections()
def write_pdfs(spec: ReportSpec, out: Path) -> None:
    """The figures once more, as PDF files beside those that `report` writes."""
    gallery, figures = Gallery(out / "figures"), _Figures()
    _list_figures(ReportedRun.gather(spec), figures)
    with house_style("pdf"):
        for figure in figures:
            gallery.save(figure.draw())


def _content(run: ReportedRun, gallery: Gallery, environment: Environment, cores: int) -> dict[str, Any]:
    published, figures = run.parameters["data"]["split"] == "published", _Figures()
    places = _list_figures(run, figures)
    with house_style():
        for figure, drawing in zip(figures, in_forks([each.draw for each in figures], cores), strict=True):
            if figure.in_page:
                figure.tiles = gallery.show(drawing)
            else:
                gallery.save(drawing)
    macros: Any = environment.get_template("board.html").module

    def render(board: Standings) -> list[Markup]:
        return [macros.ranking(run, board), macros.scores(run, board)]

    opening, boards = rendered_boards(run, render, cores)
    return places | {
        "run": run,
        "switches": switches(run),
        "opening": opening,
        "boards": boards,
        "failures": failures(run),
        "answer": answer(run),
        "max_hazard_check": max_hazard_check(run),
        "datasets": [_dataset(run, name) | own for name, own in places["drawn"].items()],
        "inapplicable": inapplicable_sentences(run),
        "skipped": skipped_scores(run),
        "against_paper": error_table(run, comparison(run)) if published else None,
        "commit": commit_sentences(run.provenance["code"]),
        "parameters": stated_parameters(run),
        "used": used_tables(run),
    }


def _dataset(run: ReportedRun, name: str) -> dict[str, Any]:
    described = list(run.described(name).values())
    return {
        "name": name,
        "notes": run.provenance["datasets"].get(name),
        "changes": data_changes(run, name),
        "sample": next((own for own in described if "bands" in own), described[0] if described else None),
        "without_curves": run.without_curves(name),
    }


def _environment() -> Environment:
    environment = page_environment(Path(__file__).parent / "templates")
    environment.globals.update(
        words=wording,
        board_words=board_tables,
        counted=counted,
        listed=listed,
        directions=DIRECTIONS,
        shown_columns=columns.SHOWN,
        lead_sentence=lead_sentence,
        order_sentence=order_sentence,
        score_words=score_words,
        eps_meaning=eps_meaning,
        threat_meaning=threat_meaning,
    )
    environment.filters.update(number=wording.score_text, gap=wording.gap_text)
    environment.tests["finite"] = math.isfinite
    return environment


def _list_figures(run: ReportedRun, figures: _Figures) -> dict[str, Any]:
    """Add every figure, and give those of the page as the templates find them."""
    ranked = run.ranked_metrics if len(run.methods) > 1 else []
    coloured = coloured_methods(run)
    for view in (curves.SPREAD, curves.MAX_HAZARD) if run.descriptions else ():
        for first in range(0, len(run.datasets), curves.GRID_ROWS):
            figures.add(partial(curves.curve_grid, run, view, first), in_page=False)
    scopes = [None, *run.datasets] if len(run.datasets) > 1 else run.datasets
    return {
        "frontiers": {
            metric: {board.of_faults: _frontier(run, board, figures) for board in both_boards(run, metric)}
            for metric in run.metrics
        },
        "sweeps": {
            name or "": {each: _scores(Sweep(run, name, each, coloured), figures) for each in run.metrics}
            for name in scopes
        },
        "has_grey_lines": len(coloured) < len(run.methods),
        "diagrams": {metric: figures.add(partial(diagrams, run, metric)) for metric in ranked},
        "drawn": {name: _curves(run, name, figures) if run.descriptions else {} for name in run.datasets},
    }


def _frontier(run: ReportedRun, board: Standings, figures: _Figures) -> dict[str, Any] | None:
    frontier = Frontier(run, board)
    return {"tiles": figures.add(frontier.drawing), "undrawn": frontier.undrawn} if frontier.views else None


def _curves(run: ReportedRun, name: str, figures: _Figures) -> dict[str, Any]:
    widths = columns.column_widths(run, name)
    if not widths.empty:
        figures.add(partial(columns.column_figure, run, widths, name), in_page=False)
    return {
        "calibration": figures.add(partial(curves.calibration, run, name)),
        "curves": {view.name: figures.add(partial(curves.curves, run, name, view)) for view in curves.VIEWS},
        "widths": widths,
    }


def _scores(sweep: Sweep, figures: _Figures) -> dict[str, Any]:
    run, metric = sweep.run, sweep.metric
    sized = has_fault_board(run, metric) and len(run.fault_multiples) > 1
    return {
        "brackets": figures.add(sweep.brackets) if run.has_bracket(metric) else None,
        "comparison": figures.add(sweep.comparison),
        "fault_sizes": figures.add(sweep.fault_sizes) if sized else None,
        "scale": sweep.scale,
    }
