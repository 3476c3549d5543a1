"""With no error stated, nothing is proved, and each input gets the error that would change a decision."""

import io
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robustsurv import Threat, from_equation, validate
from robustsurv.assessment.decisions import Margins, RowRisks
from robustsurv.assessment.error_effects import error_effects
from robustsurv.assessment.page.folder import render_page
from robustsurv.assessment.page.opening import plain_summary
from robustsurv.cli import main
from robustsurv.models import AdditiveCox, BoostedTrees, Cox

random = np.random.default_rng(3)
X = pd.DataFrame(
    {
        "marker": random.normal(10, 1, 400),
        "nodes": random.integers(0, 25, 400),
        "smoker": random.integers(0, 2, 400),
        "site": random.choice(["arm", "leg", "lung"], 400),
    }
)
SCORE = 0.5 * (X["marker"] - 10) + 0.1 * (X["nodes"] - 12) + 0.4 * X["smoker"] - 0.6 * (X["site"] == "leg")
y = pd.DataFrame({"time": random.exponential(np.exp(-SCORE) / np.log(2)), "event": True})
# Its risk by time 1 is a half just where the score is 0.
EQUATION = {
    "risk": '0.5 * (marker - 10) + 0.1 * (nodes - 12) + 0.4 * smoker - 0.6 * (site == "leg")',
    "baseline_survival": {1: 0.5},
    "levels": {"site": ["arm", "leg", "lung"]},
}


@pytest.fixture
def predict(write, tmp_path, capsys):
    def predict(model, rows, *options):
        model.save(tmp_path / "model")
        assert main(["predict", str(tmp_path / "model"), str(write(rows)), "--at", "1", *options]) == 0
        out, errors = capsys.readouterr()
        return pd.read_csv(io.StringIO(out), keep_default_na=False, na_values=[""]), out + errors

    return predict


def test_predict_gives_the_closed_form_and_proves_nothing(predict):
    table, printed = predict(from_equation(EQUATION, X), X, "--threshold", "0.5")
    assert "provabl" not in printed and table[["low_1", "high_1"]].isna().all(axis=None)
    assert (table["side_1"] == np.where(SCORE >= 0, "risk above", "risk below")).all()
    marker, nodes = table["marker_to_cross_1"], table["nodes_to_cross_1"]
    assert_allclose(marker, -2 * SCORE, rtol=0.011, atol=3e-4)
    assert (marker.abs() >= 2 * SCORE.abs()).all()
    steps = -np.sign(SCORE) * np.ceil(10 * SCORE.abs())
    assert_allclose(nodes, steps.where(X["nodes"] + steps >= 0))
    flipped = (SCORE + 0.4 * (1 - 2 * X["smoker"]) >= 0) != (SCORE >= 0)
    assert_allclose(table["smoker_to_cross_1"], (1 - X["smoker"]).where(flipped))
    leaves_leg = (X["site"] == "leg") & (SCORE < 0) & (SCORE + 0.6 >= 0)
    assert ((table["site_to_cross_1"] == "arm or lung") == leaves_leg).all()


def test_an_equations_codes_and_flags_move_by_whole_steps(predict):
    model = from_equation({"risk": "(grade == 3) + smoker - 0.5", "baseline_survival": {1: 0.5}})
    table, _ = predict(model, pd.DataFrame({"grade": [1, 2, 3], "smoker": [0, 1, 0]}), "--threshold", "0.5")
    assert_allclose(
        table[["grade_to_cross_1", "smoker_to_cross_1"]].abs(), [[2, 1], [np.nan, 0], [1, np.nan]]
    )


def test_each_error_really_crosses_for_trees_too():
    model = BoostedTrees(n_estimators=30).fit(X, y)
    risks = RowRisks(model, model.encode(X).numpy(), 1)
    errors = Margins(risks, model.recorded(X), Threat(), 0.5).of_number("nodes")
    before, after = (
        model.predict_survival(X.assign(nodes=X["nodes"] + e), [1])[:, 0] > 0.5
        for e in (0, np.nan_to_num(errors))
    )
    assert ((before != after) == ~np.isnan(errors)).all() and (before != after).mean() > 0.5


def test_an_error_also_moves_what_is_imputed_from_it(predict):
    twice = X.assign(again=X["marker"] + random.normal(0, 0.4, len(X)))
    model, rows = AdditiveCox().fit(twice, y), twice[:40].assign(marker=np.nan)
    errors = predict(model, rows, "--threshold", "0.5")[0].filter(regex="^again_to_cross").squeeze()
    errors = pd.to_numeric(errors, errors="coerce").to_numpy()
    before, after, short = (
        model.predict_survival(rows.assign(again=rows["again"] + share * np.nan_to_num(errors)), [1])[:, 0]
        > 0.5
        for share in (0, 1, 0.95)
    )
    assert ((before != after) == ~np.isnan(errors)).all() and (before == short).all()
    assert (before != after).mean() > 0.5


def test_a_column_that_others_follow_gets_no_error_of_its_own(predict):
    rows = X.assign(logged=np.log(X["marker"]))
    table, printed = predict(Cox().fit(rows, y), rows[:3], "--threshold", "0.5")
    assert "nodes_to_cross_1" in table and "marker_to_cross_1" not in table and "follow from each" in printed
    assert error_effects(Cox().fit(rows, y), rows, y, Threat(), 1, 0.5).linked == ("marker", "logged")


@pytest.mark.parametrize(("more", "proves"), [({}, False), ({"threat_is_stated": True}, True)])
def test_the_earlier_default_counts_as_none(predict, more, proves):
    model = Cox().fit(X, y)
    model.assessment_ = SimpleNamespace(as_json=lambda: {"threat": vars(Threat(eps=0.1)), **more})
    assert ("provably" in predict(model, X[:20], "--threshold", "0.5")[1]) == proves


def test_only_a_stated_range_or_all_levels_earns_provably(predict):
    model, high = Cox().fit(X, y), X[:3].assign(marker=12.0, nodes=24, smoker=1, site="arm")
    rows = high.assign(marker=[12, np.nan, 12], site=["arm", "arm", None])
    options = ["--threshold", "0.2", "--tolerance", "nodes=1"]
    table, printed = predict(model, rows, *options)
    assert table["side_1"].tolist() == [
        "risk provably above",
        "risk above over training range",
        "risk provably above",
    ]
    span = f"marker: {X['marker'].min():g} to {X['marker'].max():g} (training range)"
    assert (
        table["missing"].fillna("").tolist() == ["", span, "site: any level"] and "--range marker=" in printed
    )
    for ends, side in (("8:14", "risk provably above"), ("0:14", "risk could cross")):
        assert predict(model, rows, *options, "--range", f"marker={ends}")[0]["side_1"][1] == side
    unstated = predict(model, rows, "--threshold", "0.2")[0]
    assert unstated["low_1"].notna().tolist() == [False, True, True] and set(unstated["side_1"]) == {
        "risk above"
    }


def test_the_page_counts_as_predict_does(predict):
    rows = X.assign(marker=X["marker"].mask(X.index % 4 == 0))
    model = Cox().fit(rows, y)
    sides = predict(model, rows, "--threshold", "0.3", "--tolerance", "nodes=1")[0]["side_1"]
    found = error_effects(model, rows, y, Threat(tolerance={"nodes": 1}), 1, 0.3).crossings
    assert (found.above, found.below) == tuple(
        sides.eq(f"risk provably {s}").sum() for s in ("above", "below")
    )
    assert 0 < found.beyond_training == sides.str.contains("training").sum() < found.through_missing
    assert found.above + found.below + found.could_cross == 400


def test_the_page_says_how_large_an_error_would_do(write):
    path = write(X.assign(t=y["time"], died=1))
    found = validate(from_equation(EQUATION), path, time="t", event="died", at=1, threshold=0.5)
    marker = found.error_effects.measurements[0].margin
    assert_allclose(
        marker.sizes, np.quantile(2 * SCORE.abs(), [0.05, 0.1, 0.25], method="inverted_cdf"), rtol=0.011
    )
    page, summary = render_page(found), " ".join(plain_summary(found).split())
    assert not re.search("provabl|guarantee|±", page + summary) and found.as_json()["could_cross"] is None
    assert 'An error of 1 in "nodes" alone could move 1 in 20 patients across the 50% threshold' in summary
    assert f'so could {marker.sizes[0]:g} in "marker"' in summary
    assert f"{marker.sizes[2]:g}" in page


def test_random_errors_take_whole_steps_where_the_tolerance_allows_one():
    model, near = from_equation(EQUATION, X), SCORE.abs().to_numpy()
    whole, part = (
        error_effects(model, X, y, Threat(tolerance={"nodes": size}), 1, 0.5).crossings for size in (2.5, 0.9)
    )
    # Each of five steps is as likely, and the one or two largest of those to one side cross.
    assert whole.random.mean == pytest.approx(((near < 0.1).sum() + (near < 0.2).sum()) / 5, rel=0.1)
    assert whole.could_cross == (near < 0.25).sum()
    assert part.random.mean == pytest.approx((1 - near / 0.09).clip(min=0).sum() / 2, rel=0.2)


@pytest.mark.parametrize("kind", [Cox, AdditiveCox, BoostedTrees])
def test_changing_one_column_gives_the_risks_of_the_changed_rows_within_its_bounds(kind):
    model, rows = kind().fit(X, y), np.arange(0, len(X), 3)
    moved = X.iloc[rows].assign(nodes=lambda frame: frame["nodes"] // 2)
    risks, own = RowRisks(model, model.encode(X).numpy(), 1), model.preprocessor_.positions["nodes"]
    values, expected = model.encode(moved).numpy()[:, own], 1 - model.predict_survival(moved, [1])[:, 0]
    assert_allclose(risks.changed(rows, own, values), expected, rtol=1e-10)
    least, most = risks.bounds(rows, own[0], values[:, 0] - risks.x[rows, own[0]])
    assert ((least <= expected + 1e-12) & (expected <= most + 1e-12)).all() and (least < most).any()
