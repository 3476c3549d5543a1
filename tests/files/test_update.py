import json

import competing_cohort
import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter, CoxPHFitter, KaplanMeierFitter
from local_cohort import QUESTION, draw, outcomes, risk

from robustsurv import (
    Threat,
    Uncertainty,
    from_equation,
    from_function,
    from_lifelines,
    load,
    read_cohort,
    to_equation,
    update,
    validate,
)
from robustsurv.assessment.refitting import Refitted
from robustsurv.cli import main
from robustsurv.data.files.questions import DoubtError
from robustsurv.errors import InputError
from robustsurv.models import AdditiveCox, CauseSpecific, Cox, KaplanMeier, RandomSurvivalForest, WeibullNet
from robustsurv.outcomes import as_outcomes

INPUTS, MARKERS = ["age", "grade"], ["marker", "smoker"]
SCORE = '0.1 * (age - 60) + 1.2 * (grade == "high")'
LEVELS = {"time_unit": "years", "levels": {"grade": ["low", "mid", "high"]}}
BY_GRADE = {"low": {2: 0.95, 5: 0.8}, "mid": {2: 0.9, 5: 0.75}, "high": {2: 0.8, 5: 0.6}}
POINTS = '(age > 55) + (age > 65) + (grade == "high")'
EQUATIONS = {
    "baseline": {"risk": SCORE, "baseline_survival": {2: 0.9, 5: 0.8, 50: 0.1}},
    "by group": {"risk": "0.1 * (age - 60)", "baseline_survival": {"grade": BY_GRADE}},
    "formula": {"risk": SCORE, "probability": {5: "1 / (1 + exp(1 - risk))"}},
    "survival": {"survival": {5: f"1 / (1 + exp({SCORE}))"}},
    "points": {"risk": POINTS, "probability": {5: {0: 0, 1: "20%", ">=2": 0.5}}},
}


@pytest.fixture(scope="module")
def table():
    return draw(400)


@pytest.fixture(scope="module")
def training():
    """With half the local hazard."""
    return draw(300, seed=1, level=0.05)


@pytest.fixture(scope="module")
def cox(training):
    return Cox().fit(training[INPUTS], outcomes(training))


def with_gaps(table):
    holes = np.random.default_rng(0).random((len(table), 4)) < 0.08
    holes[:, 0] &= ~holes[:, 1]
    return table.assign(**table[INPUTS + MARKERS].mask(holes))


def test_coefficients_intervals_and_risks_agree_with_lifelines(cox, table):
    updated = update(cox, table, **QUESTION, refit="slope", add=MARKERS)
    cut = table[["marker"]].assign(
        smoker=1 * (table["smoker"] == "yes"),
        score=cox.predict(table),
        t=table["t"].clip(upper=5),
        died=table["died"] * (table["t"] <= 5),
    )
    theirs = CoxPHFitter().fit(cut, "t", "died", robust=True)
    slope, (marker, _) = updated.findings.update.slope, updated.findings.update.markers
    assert slope.value == pytest.approx(theirs.params_["score"], abs=1e-4)
    assert [slope.low, slope.high] == pytest.approx(
        theirs.confidence_intervals_.loc["score"].tolist(), abs=0.01
    )
    assert (marker.ratios[0].label, marker.ratios[0].value) == (
        "per 1",
        pytest.approx(theirs.hazard_ratios_["marker"], rel=1e-4),
    )
    last = table["t"][(table["died"] == 1) & (table["t"] < 5)].max()
    expected = theirs.predict_survival_function(cut, [last]).to_numpy()[0]
    assert risk(updated.model, table) == pytest.approx(1 - expected, abs=1e-4)


def test_a_new_baseline_mends_the_level_and_keeps_the_order(cox, table):
    updated = update(cox, table, **QUESTION)
    found, before = updated.findings, updated.findings.comparison.other_performance
    assert before.scores["observed_expected"].low > 1.2
    assert found.performance.scores["observed_expected"].value == pytest.approx(1, abs=0.03)
    assert found.comparison.differences["concordance"].value == 0
    assert np.ptp(updated.model.predict(table) - cox.predict(table)) < 1e-8
    observed = 1 - KaplanMeierFitter().fit(table["t"], table["died"]).predict([2, 8]).to_numpy()
    assert [risk(updated.model, table, at).mean() for at in (2, 8)] == pytest.approx(observed, abs=0.02)


def test_times_in_whole_years_give_the_observed_risk(training, table):
    whole, model = (
        table.assign(t=np.ceil(table["t"])),
        KaplanMeier().fit(training[INPUTS], outcomes(training)),
    )
    observed = 1 - KaplanMeierFitter().fit(whole["t"], whole["died"]).predict(5)
    assert risk(update(model, whole, **QUESTION).model, whole) == pytest.approx(observed, abs=0.002)


def test_a_marker_beside_a_fixed_slope_is_found_and_its_intervals_cover():
    covered = []
    for seed in range(100):
        cohort = draw(300, seed)
        known = 0.05 * cohort["age"] + 0.6 * (cohort["grade"] == "high") + 0.5 * (cohort["smoker"] == "yes")
        (found,) = Refitted.of(
            as_outcomes(outcomes(cohort)), 5, np.array([known, cohort["marker"]]), False
        ).estimates
        covered.append(abs(found.value - 0.7) < 1.97 * np.linalg.norm(found.influence()))
    assert 0.89 <= np.mean(covered) < 1


def test_scores_are_cross_validated(cox):
    table = draw(300, seed=2)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 10))).add_prefix("noise")
    updated = update(cox, table.join(noise), **QUESTION, refit="slope", add=list(noise))
    apparent = validate(updated.model, table.join(noise), **QUESTION).performance.scores
    assert updated.findings.performance.scores["scaled_brier"].value < apparent["scaled_brier"].value - 0.03


def imported(training):
    fitter = CoxPHFitter().fit(training, "t", "died", formula="np.log(age) + grade")
    return from_lifelines(fitter, training[INPUTS])


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: AdditiveCox().fit(rows[INPUTS], outcomes(rows)),
        lambda rows: Cox(impute="knn").fit(rows[[*INPUTS, "other"]], outcomes(rows)),
        lambda rows: WeibullNet(epochs=30, learning_rate=0.01).fit(rows[INPUTS], outcomes(rows)),
        lambda rows: RandomSurvivalForest(n_estimators=5).fit(rows[INPUTS], outcomes(rows)),
        imported,
        lambda rows: Cox(formula="log(age) + strata(grade)").fit(rows[INPUTS], outcomes(rows)),
    ],
    ids=["additive", "knn", "network", "forest", "import", "formula"],
)
def test_the_certificate_holds_and_the_file_opens(make, training, table, tmp_path):
    other = np.random.default_rng(0).normal(size=400).round(2)
    original, rows = make(training.assign(other=other[:300])), with_gaps(table).assign(other=other)
    updated = update(original, rows, **QUESTION, refit="slope", add=MARKERS, drop_refused=True)
    updated.save(tmp_path / "model")
    model = load(tmp_path / "model")
    rows = rows[rows["age"].between(40, 80) | rows["age"].isna()][:60]
    assert risk(model, rows) == pytest.approx(risk(updated.model, rows), abs=1e-12)
    # Whatever a marker is, the original's inputs are imputed as before.
    high, low = (model.predict(rows.assign(marker=value, smoker="no")) for value in (4, 2))
    slope = updated.findings.update.slope.value
    assert np.ptp(high - low) < 1e-8
    assert (
        np.ptp((low - slope * np.log(-np.log1p(-risk(original, rows))))[risk(original, rows) % 1 > 0]) < 1e-6
    )

    threat, generator = (
        Threat(tolerance={"age": 2, "marker": 0.2}, category_changes=1),
        np.random.default_rng(1),
    )
    low, high = (end[:, 0] for end in model.survival_bounds(rows, [5], threat))
    reached = []
    for name, level in [
        ("grade", "low"),
        ("grade", "mid"),
        ("grade", "high"),
        ("smoker", "yes"),
        ("smoker", "no"),
    ]:
        for step in (-1, 1, generator.uniform(-1, 1, 60)):
            moved = rows.assign(
                age=rows["age"] + 2 * step, marker=rows["marker"] + 0.2 * step, **{name: level}
            )
            reached.append(1 - risk(model, moved))
    assert (low - 1e-9 <= reached).all() and (reached <= high + 1e-9).all()
    if isinstance(original, Cox):  # whose band is exact, so both sides share the one change
        complete = rows.notna().all(axis=1).to_numpy()
        assert np.min(reached, axis=0)[complete] == pytest.approx(low[complete], abs=0.02)


def test_errors_are_saved_and_an_update_can_be_updated(cox, table, tmp_path):
    first = update(
        cox, table, **QUESTION, add="marker", tolerance={"marker": 0.1}, uncertainty={"age": "sd:1"}
    )
    first.save(tmp_path / "first")
    second = update(tmp_path / "first", table[:300], **QUESTION, add="smoker")
    second.save(tmp_path / "second")
    model = load(tmp_path / "second")
    assert model.assessment_.threat.tolerance == {"marker": 0.1} and model.uncertainty_.columns == ["age"]
    low, high = model.likely_range(table[:20], [5], Uncertainty({"marker": "sd:0.1", "age": "sd:1"}))
    assert ((low < model.predict_survival(table[:20], [5])) & (low < high)).all()


@pytest.mark.parametrize("form", EQUATIONS)
@pytest.mark.parametrize("options", [{}, {"refit": "slope", "add": MARKERS}], ids=["baseline", "all"])
def test_an_equation_stays_one_and_gives_what_its_function_does(form, options, table, tmp_path):
    equation = from_equation(EQUATIONS[form] | LEVELS)
    update(equation, table, **QUESTION, **options).save(tmp_path / "local.yaml")
    local = from_equation(tmp_path / "local.yaml")
    columns = [
        np.log(-np.log1p(-risk(equation, table).clip(-np.expm1(np.log(0.8) / 2) * (form == "points"))))
    ]
    columns += [table["marker"], table["smoker"] == "yes"] * bool(options)
    fit = Refitted.of(as_outcomes(outcomes(table)), 5, np.array(columns, dtype=float), bool(options))
    assert local.risk_times == [time for time in equation.risk_times if time < 50]
    for time in local.risk_times:
        assert risk(local, table, time) == pytest.approx(
            fit.risk(np.array(columns, dtype=float), time), abs=1e-5
        )
    if not options:
        assert (local.document.risk == equation.document.risk) == (form not in ("formula", "survival"))


def test_a_written_model_that_imputes_by_regression_is_updated_as_the_model_is(training, table):
    model, rows = AdditiveCox().fit(training[INPUTS], outcomes(training)), with_gaps(table)
    options = {"refit": "slope", "add": MARKERS, "extrapolate": True}
    own, written = (
        update(each, rows, **QUESTION, **options).model
        for each in (model, from_equation(to_equation(model, [5])))
    )
    usual = rows[~rows["age"].sub(60).abs().gt(20)]
    assert written.document.regression and risk(written, usual) == pytest.approx(risk(own, usual), abs=0.002)


def test_a_competing_model_gets_the_true_incidence(tmp_path, write, capfd):
    old, new = competing_cohort.simulate(400, seed=1), competing_cohort.simulate(2000)
    original = CauseSpecific(Cox()).fit(old.X[["a", "arm"]], old.y.assign(time=2 * old.y["time"]))
    table = new.X.assign(t=new.y["time"], status=new.y["event"])
    question = {"time": "t", "event": "status", "event_values": [2], "competing_values": [1], "at": 1}
    update(original, table, **question, refit="slope", add="b").save(tmp_path / "model")
    model = load(tmp_path / "model")
    curve = (
        AalenJohansenFitter(calculate_variance=False).fit(table["t"], table["status"], 2).cumulative_density_
    )
    incidence = model.predict_incidence(table, [0.5, 1])
    assert incidence.mean(axis=0) == pytest.approx(
        [curve.loc[:time].iloc[-1, 0] for time in (0.5, 1)], abs=1e-3
    )
    assert np.abs(incidence[:, 1] - new.incidence([1], cause=2)[:, 0]).mean() < 0.03
    low, high = model.survival_bounds(table[:20], [1], Threat(tolerance={"a": 0.1}))
    assert ((low < 1 - incidence[:20, 1:]) & (1 - incidence[:20, 1:] < high)).all()
    with pytest.raises(InputError, match="nothing in the dataframe is said to compete"):
        validate(model, table.assign(status=1 * (table["status"] == 2)), time="t", event="status", at=1)
    assert main(["predict", str(tmp_path / "model"), str(write(table[:3])), "--at", "1"]) == 0
    header = capfd.readouterr().out.splitlines()[0]
    assert "incidence_1" in header and "event_free" not in header


def test_a_function_is_updated_and_its_file_asks_for_it(cox, training, table, tmp_path):
    function = from_function(cox.predict_survival, training[INPUTS], follow_up=10)
    updated = update(function, table, **QUESTION, add="marker", drop_refused=True)
    updated.save(tmp_path / "model")
    assert "bounds" not in updated.model.abilities
    with pytest.raises(InputError, match=r"load\(path, model=the_original\)"):
        load(tmp_path / "model")
    other = from_function(
        lambda X, times: cox.predict_survival(X, times) ** 2, training[INPUTS], follow_up=10
    )
    with pytest.raises(InputError, match="update of another model"):
        load(tmp_path / "model", model=other)
    expected = update(cox, table, **QUESTION, add="marker", drop_refused=True).model
    assert risk(load(tmp_path / "model", model=function), table[:9]) == pytest.approx(
        risk(expected, table[:9])
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda t: t[:30],
            {},
            r"too few events to update on. \d+ patients had the event by time 5.* takes 20",
        ),
        (lambda t: t[:70], {"refit": "slope", "add": MARKERS}, "takes 50.*Refit less"),
        (lambda t: t, {"add": "Age"}, '"Age" is an input already'),
        (lambda t: t, {"add": "markre"}, "`add`.*markre"),
        (lambda t: t.assign(marker=t["marker"][:30]), {"add": "marker"}, "missing in 370 of 400 rows"),
        (lambda t: t, {"refit": "all"}, "baseline"),
        (lambda t: t.assign(age=120 - t["age"]), {"refit": "slope"}, "the slope is -"),
        (
            lambda t: t.assign(smoker=t["smoker"].mask(t.index < 4, "former")),
            {"add": "smoker"},
            "a level takes 5",
        ),
        (lambda t: t.assign(twice=2 * t["marker"]), {"add": ["marker", "twice"]}, "follows from the others"),
    ],
)
def test_what_cannot_be_updated_is_refused_with_the_cause(change, options, message, cox, table):
    with pytest.raises(InputError, match=message):
        update(cox, change(table), **QUESTION, **options)


def test_an_update_is_not_declared_the_better_on_its_own_patients(cox, table, tmp_path):
    equation = from_equation(EQUATIONS["baseline"] | LEVELS)
    for original, name in ((cox, "model"), (equation, "local.yaml")):
        update(original, table, **QUESTION, add="marker").save(tmp_path / name)
        findings = validate(tmp_path / name, table[::-1], against=original, **QUESTION, time_unit="years")
        assert "cannot show which model is better" in repr(findings) and findings.cautions
    assert not validate(tmp_path / name, table[:300], **QUESTION).cautions


def test_a_comparison_asks_which_cause_a_second_model_is_to_give():
    drawn = competing_cohort.simulate(400)
    table, question = (
        drawn.X.assign(t=drawn.y["time"], status=drawn.y["event"]),
        {"time": "t", "event": "status"},
    )
    read = read_cohort(table, **question, event_values=[1], competing_values=[2])
    original = CauseSpecific(Cox()).fit(read.features, read.outcomes)
    question |= {"event_values": [2], "competing_values": [1], "at": 1}
    updated = update(original, table, **question, cause=2).model
    with pytest.raises(DoubtError, match="against_cause=2"):
        validate(updated, table, against=original, **question)
    assert (
        validate(updated, table, against=original, against_cause=2, **question).comparison.median_gap < 0.02
    )


def test_a_marker_that_gives_the_outcome_away_raises_a_question(cox, table):
    with pytest.raises(DoubtError, match="give the outcome away"):
        update(cox, table.assign(autopsy=table["died"]), **QUESTION, add="autopsy")


def test_the_command_writes_an_equation_and_never_replaces_its_inputs(cox, table, write, tmp_path, capfd):
    equation, file = write(json.dumps(EQUATIONS["baseline"] | LEVELS), "score.yaml"), write(table)
    cox.save(tmp_path / "cox")

    def run(model, out, *options):
        question = ["--time", "t", "--event", "died", "--at", "5", "--refit", "slope", "--add", "smoker"]
        return main(["update", str(model), str(file), *question, "--out", str(out), *options])

    before = equation.read_bytes(), file.read_bytes()
    assert [run(equation, equation), run(equation, file), run(tmp_path / "cox", tmp_path / "a.yaml")] == [
        2
    ] * 3
    assert (equation.read_bytes(), file.read_bytes()) == before and not (tmp_path / "a.yaml").exists()
    assert run(equation, tmp_path / "local.yaml", "--dir", str(tmp_path / "report")) == 0
    said = " ".join(capfd.readouterr().out.split())
    assert "The baseline and slope were refitted, and smoker was added." in said
    assert "Nobody is followed to 50 years" in said
    assert [
        run(equation, tmp_path / "local.yaml"),
        run(tmp_path / "local.yaml", tmp_path / "local.yaml"),
    ] == [0, 2]
    assert from_equation(tmp_path / "local.yaml").schema_.columns == ["age", "grade", "smoker"]
    assert "original_score" in (tmp_path / "report/report.html").read_text()
