"""Names beside points, and the short cuts that keep the figures small."""

import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from report.examples import falling, made_up_run

from robustsurv.benchmark.summary.standings import fault_standings, standings
from robustsurv.pages.gallery import Gallery
from robustsurv.pages.labels import Label, label_points
from robustsurv.pages.sheet import Sheet, house_style, shade
from robustsurv.report.curves import _CurveFrame
from robustsurv.report.frontier import Frontier
from robustsurv.report.sweeps import coloured_methods


@pytest.mark.parametrize(("centre", "spread"), [(0.5, 0), (0.9, 0.02), (0.5, 0.15)])
def test_no_name_covers_another_or_a_point_or_leaves_the_axes(centre, spread):
    points = np.random.default_rng(0).normal(centre, spread, (16, 2))
    figure = Figure(figsize=(5, 4))
    renderer = FigureCanvasAgg(figure).get_renderer()
    axes = figure.add_axes((0.1, 0.1, 0.85, 0.85), xlim=(0, 1), ylim=(0, 1))
    names = [Label("additive_separation"[: 3 + at], tuple(point), "red") for at, point in enumerate(points)]
    label_points(axes, names)
    for text in axes.texts:
        text.update_positions(renderer)
    boxes = [Text.get_window_extent(text, renderer) for text in axes.texts]
    assert len(boxes) == 16 and not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert not any(box.padded(3).count_contains(axes.transData.transform(points)) for box in boxes)
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_the_plot_has_the_leaderboards_means_and_names_who_is_missing():
    run = made_up_run(lambda rows: falling(rows).mask(rows.eval("method == 'cox' and attack == 'certified'")))
    frontier = Frontier(run, standings(run, "concordance"))
    average, trained = (points.loc["sawar"].tolist() for points in frontier.views.values())
    assert (average, trained) == (pytest.approx([0.7, 0.625]), pytest.approx([0.7, 0.55]))
    assert frontier.undrawn == ["cox"]


@pytest.mark.parametrize(("metric", "unbeaten"), [("concordance", ["b", "a"]), ("ibs", ["d", "c"])])
def test_the_frontier_holds_the_methods_that_none_beats_on_both_axes(metric, unbeaten):
    def values(rows):
        clean = rows["method"].map({"a": 0.7, "b": 0.65, "c": 0.64, "d": 0.6, "kaplan_meier": 0.5})
        worst = rows["method"].map({"a": 0.4, "b": 0.6, "c": 0.3, "d": 0.55, "kaplan_meier": 0.5})
        return clean.where(rows["eps"] == 0, worst)

    run = made_up_run(values, methods=[*"abcd", "kaplan_meier"], metrics=[metric], faults=["site_bias"])
    for board, at in ((standings(run, metric), 1), (fault_standings(run, metric), 0)):
        frontier = Frontier(run, board)
        assert list(frontier.unbeaten(list(frontier.views)[at]).index) == unbeaten
        assert frontier.undrawn == ["kaplan_meier"]


def test_of_many_methods_a_few_get_a_colour_and_the_users_own_is_among_them():
    own = {"mine": {"model": "cox"}}
    built_in = ["noise", "fgsm", "pgd", "ibp", "rsf", "dsm", "boosting", "cox", "sawar_tuned", "sawar"]
    run = made_up_run(methods=[*built_in, "baseline", "mine"], faults=["site_bias"], per_method=own)
    coloured = coloured_methods(run)
    assert len(coloured) == 7 and {"mine", "sawar", "sawar_tuned", "cox", "baseline"} <= set(coloured)


@pytest.mark.parametrize(("end", "last"), [(6000, 4000), (6400, 6000), (6, 6)])
def test_a_time_axis_ends_with_a_label_that_fits(end, last):
    axes = Figure().add_subplot()
    _CurveFrame(end, 1, ("", ""))(axes)
    assert (axes.get_xticks()[-1], axes.get_xlim()) == (last, (0, end))


def test_a_tile_that_shares_its_axes_is_moved_to_its_own_place_and_keeps_its_line(tmp_path):
    def prepare(axes):
        axes.set(xlim=(0, 1), ylim=(0, 1))

    line = np.array([[0, 0.9], [0.3, 0.2], [0.31, 0.7], [0.6, 0.703], [1, 0]])
    with house_style():
        sheet = Sheet("title", 3, 2, (100, 120))
        for colour in ("#000001", "#000002", "#000003"):
            with sheet.repeat(prepare, "tile", (0, 20, 0, 0)) as axes:
                axes.plot(*line.T, color=colour)
        drawing = sheet.finish("one.svg")
    groups = ElementTree.fromstring(drawing.files["one.svg"]).findall(".//{*}g[@transform]")
    moved = {group.get("transform"): re.search("#00000.", group[0].get("style"))[0] for group in groups}
    assert moved == {"translate(100 0)": "#000002", "translate(0 120)": "#000003"}

    page = Gallery(tmp_path).show(drawing)
    assert page.count('transform="translate(0 120)"') == 5  # the line, two axes and two spines
    (steps,) = set(re.findall(r'd="M(0 56l[^"]*)"', page))
    drawn = np.array(re.findall(r"-?[\d.]+", steps), dtype=float).reshape(-1, 2).cumsum(axis=0)
    np.testing.assert_allclose(drawn, line * (100, -100) + (0, 146), atol=0.051)


def test_a_shade_has_the_outline_of_fill_between_gaps_included():
    x, low, high = np.arange(6), [0, 1, np.nan, 1, 2, 3], [5, 6, 7, 8, 9, np.nan]
    axes = Figure().add_subplot()
    shade(axes, x, low, high, "red", 0.5)
    expected = axes.fill_between(x, low, high).get_paths()
    assert len(axes.patches) == len(expected) == 2
    for patch, path in zip(axes.patches, expected, strict=True):
        assert set(map(tuple, patch.get_xy())) == set(map(tuple, path.vertices))
