"""The page of an assessment."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from full_disk import files_up_to
from report.browser import PHONE, paper_faults, phone_faults, visit
from report.test_cohort_page import HOSTILE, text
from scipy.special import expit, logit
from sksurv.metrics import concordance_index_censored

import robustsurv
from robustsurv import Threat
from robustsurv.assessment.assess import Assessment
from robustsurv.assessment.assessed import pooled_risk
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.model_effects import (
    LEADING,
    model_effects,
    partial_dependence,
    sensible_amount,
    short_labels,
    shrinkage,
)
from robustsurv.assessment.page.folder import read_record, redraw_page, render_page, write_report
from robustsurv.assessment.recommend import CandidateComparison
from robustsurv.errors import InputError
from robustsurv.models import AdditiveCox, BoostedTrees, Cox

pytestmark = pytest.mark.xdist_group("assessment page")


def assess(folder, strength):
    """The results folder, and what it was made from. The telling number comes after many idle ones."""
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(200, LEADING)).round(2)).add_prefix("idle_")
    table["age"], table[HOSTILE] = generator.integers(40, 80, 200), generator.choice([HOSTILE, "b"], 200)
    time = generator.exponential(4 * np.exp(-strength * (table["age"] - 60))).round(3) + 0.001
    table["idle_1"] = 1 * (table["idle_1"] > 0)
    table.assign(years=time, died=1 * (generator.random(200) < 0.8)).to_csv(folder / "a.csv", index=False)
    asked = {"folds": 3, "at": 2, "threshold": 0.4, "outcome_name": "death", "cohort_name": "Leeds"}
    asked["by"] = ["idle_1"]
    asked |= {"time": "years", "event": "died", "tolerance": {"age": 2}, "methods": ["cox", "kaplan_meier"]}
    checked = Assessment.checked(folder / "a.csv", asked)
    comparison = CandidateComparison.of(checked.validation)
    assessed = checked._answer(comparison)
    return assessed.write(folder).parent, assessed, checked, comparison


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return assess(tmp_path_factory.mktemp("linked"), 0.08)


def parts(folder):
    return map(text, (folder / "report.html").read_text("utf-8").split("</header>"))


def with_model(made, model, folder):
    """The page with another model's section, from a record that has been through JSON."""
    findings, X = Findings.from_json(read_record(made[0])), made[1].X[["age", "idle_0", HOSTILE]]
    model.fit(X, made[1].y)
    table = model.effects() if hasattr(model, "effects") else partial_dependence(model, X, 2)
    form, effects = model_effects(model, table, X)
    development = replace(findings.development, form=form, effects=effects)
    write_report(replace(findings, development=development), folder, "report.html", None)
    return effects


def test_the_scores_are_of_held_out_risks_and_the_saved_models_are_nowhere(made):
    folder, assessed, *_ = made
    time, event = assessed.y["time"], assessed.y["event"]

    def pairs(risk, rows=slice(None)):
        return concordance_index_censored((event & (time <= 2))[rows], time.clip(max=2)[rows], risk[rows])

    right, wrong = np.sum([pairs(-assessed.held_out_survival, assessed.fold == k)[1:3] for k in range(3)], 0)
    held_out, flattering = right / (right + wrong), pairs(assessed.model.predict(assessed.X))[0]
    record, (first, rest) = read_record(folder), parts(folder)
    assert record["scores"]["concordance"]["value"] == pytest.approx(held_out)
    assert f"{100 * held_out:.1f}% of the time" in first and f"{held_out:.3f}" in rest
    assert flattering > held_out + 0.01 and f"{flattering:.3f}" not in rest and "As recorded" not in rest
    low, high = assessed.model.survival_bounds(assessed.X, [2], assessed.threat)
    assert record["could_cross"] == ((low <= 0.6) & (high > 0.6)).sum() > 0
    assert f"at most {record['could_cross']} (" in first
    assert "Cox model in Leeds The risk of death within 2 years. 200 patients" in first
    assert "Internal validation" in first and HOSTILE not in (folder / "report.html").read_text("utf-8")
    assert not re.search(r"\b(eps|fgsm|seed|baseline|kaplan_meier|Brier)\b", first)
    assert rest.rindex("Methods") < rest.rindex("How the model was chosen") and "benchmark" not in rest


def test_a_ratio_is_per_a_round_amount_and_the_telling_input_leads(made):
    folder, assessed, *_ = made
    age = assessed.effects().set_index("column").loc["age", ["hazard_ratio", "low", "high"]]
    amount, (_, rest) = sensible_amount(assessed.X["age"]), parts(folder)
    assert "age per {:g} {:.2f} ({:.2f} to {:.2f})".format(amount, *age**amount) in rest
    assert read_record(folder)["development"]["effects"][0]["column"] == "age"
    assert "The other 2 inputs" in rest and rest.count(" 1 reference") == 2


def test_a_column_of_0_and_1_is_shown_so_in_every_table(made):
    record = read_record(made[0])
    (effect,) = (each for each in record["development"]["effects"] if each["column"] == "idle_1")
    (column,) = (each for each in record["columns"] if each["name"] == "idle_1")
    for labelled in (effect["ratios"], record["subgroups"]):
        assert sorted(each["label"] for each in labelled) == ["0", "1"]
    assert column["levels"] == {
        "0": (made[1].X["idle_1"] == "no").sum(),
        "1": (made[1].X["idle_1"] == "yes").sum(),
    }


def test_the_page_adds_the_model_before_the_methods_and_the_choice_last(made):
    sections = re.findall(r'<h2 id="(\w+)"', (made[0] / "report.html").read_text("utf-8"))
    assert sections[-4:] == ["model", "cohort", "methods", "choice"]


def test_the_saved_model_carries_its_outcomes_name_to_a_validation(made):
    path, options = made[2].source.path, {"time": "years", "event": "died", "at": 2, "by": ["idle_1"]}
    found = robustsurv.validate(made[1].model, path, **options)
    assert found.outcome == "death" and [group.label for group in found.performance.subgroups] == ["0", "1"]


def test_a_full_disk_leaves_all_files_of_the_earlier_validation(made, tmp_path):
    findings = replace(Findings.from_json(read_record(made[0])), development=None)
    robustsurv.write_validation(findings, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    *_, smaller, larger = sorted(map(len, before.values()))
    with files_up_to((smaller + larger) // 2), pytest.raises(OSError, match="too large"):
        robustsurv.write_validation(replace(findings, cohort="York"), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_the_page_says_by_how_much_the_ratios_are_shrunk(made):
    X, y = made[1].X[["age"]], made[1].y
    penalised, plain = Cox(alpha=100).fit(X, y), Cox(alpha=0).fit(X, y)
    assert shrinkage(penalised, X, y) == pytest.approx(1 - penalised.coef_[0] / plain.coef_[0], abs=0.005)
    assert shrinkage(Cox().fit(X, y), X, y) == 0
    share = read_record(made[0])["development"]["shrinkage"]
    assert re.search(f"These ratios are shrunk.* by about {share:.0%} on the log", list(parts(made[0]))[1])


@pytest.mark.parametrize(
    ("values", "amount"),
    [(range(40, 81), 20), ([0] * 900 + [*range(9)], 1), (np.arange(9) / 100, 0.02), ([1, 2, 4, 4], 1)],
)
def test_a_sensible_amount_is_round_and_within_the_middle_half(values, amount):
    assert sensible_amount(pd.Series(values)) == amount


@pytest.mark.parametrize(
    ("model", "words", "has_intervals"),
    [
        (AdditiveCox(), "has a smooth curve", True),
        (AdditiveCox(defence="separation", threat=Threat(eps=0.1), quick=True), "flat steps", False),
        (BoostedTrees(n_estimators=20), "these are its partial dependence", False),
    ],
)
def test_each_kind_of_curve_is_drawn_and_called_what_it_is(made, tmp_path, model, words, has_intervals):
    age = with_model(made, model, tmp_path)[0]
    _, rest = parts(tmp_path)
    assert words in rest and ("lines are 95% intervals" in rest) == bool(age.curve.low) == has_intervals
    assert 'aria-label="Hazard ratio by age"' in (tmp_path / "report.html").read_text("utf-8")
    patients = pd.DataFrame({"age": [45, 75], "idle_0": 0, HOSTILE: "b"})
    drawn = np.diff(np.interp(patients["age"], age.curve.at, np.log(age.curve.ratio)))
    assert drawn > 0.5 and not re.search(r"\b(None|nan)\b", rest)
    if isinstance(model, AdditiveCox):
        assert drawn == pytest.approx(np.diff(model.predict(patients)), abs=0.01)


def test_on_noise_the_page_says_first_that_no_model_helps_and_finds_no_ranking(tmp_path):
    folder, assessed, *_ = assess(tmp_path, 0)
    record, (first, rest) = read_record(folder), parts(folder)
    assert np.ptp(assessed.held_out_survival) > 0 and record["scores"]["concordance"]["value"] == 0.5
    assert record["predicted_risk"] == pytest.approx(1 - assessed.held_out_survival.mean())
    assert record["printed"].startswith("No model beats ignoring the inputs in Leeds.")
    assert "Assessment No model beats ignoring the inputs" in first and "chance" not in first
    assert "uses no input" in rest and "Provably" not in rest


def test_other_methods_scores_are_not_put_down_to_the_saved_model(made, tmp_path):
    """Here another method's risks are far too extreme, and the saved one's own are those of `made`."""
    assessed, own = made[1], read_record(made[0])
    alone = {name: own[name] for name in ("scores", "predicted_risk")}
    mixed = assessed.recommendation | {"chosen_in_folds": ["cox", "boosting", "boosting"]}
    extreme = expit(4 * logit(assessed.held_out_survival))
    found = replace(
        assessed, held_out_survival=extreme, recommendation=mixed | {"saved_method_alone": alone}
    ).findings
    assert found.performance.scores["calibration_slope"].high < 1 and not found.cautions
    write_report(found, tmp_path, "report.html", None)
    record, (first, rest) = read_record(tmp_path), parts(tmp_path)
    assert record["summary"]["calibration"] == own["summary"]["calibration"].replace(
        "Its", "The saved method's"
    )
    assert "For 2 of 3 groups" in first and "The procedure ranks patients better" in first
    assert "Where idle_1 is 0" in first and not re.search(r"\b(It ranks|It beats|It is|[Ii]ts risks)", first)
    assert "The procedure The saved method" in rest and "procedure" not in own["printed"]

    del record["development"]["alone"]  # as version 0.2.0 wrote it
    redraw_page(record | {"error_source": "default"}, tmp_path)
    first, old = parts(tmp_path)
    assert re.search("The procedure.s risks are[a-z, ]* too extreme", first)
    assert "At worst: a proved" in rest and "At worst: a proved" not in old


def test_the_saved_methods_own_scores_are_of_its_fits_without_each_fold(made):
    _, assessed, checked, comparison = made
    choices = [replace(comparison.choices[0], method="kaplan_meier"), *comparison.choices[1:]]
    record = checked._answer(replace(comparison, choices=choices)).recommendation
    assert assessed.recommendation["saved_method_alone"] is None
    for name, score in read_record(made[0])["scores"].items():
        assert record["saved_method_alone"]["scores"][name]["value"] == pytest.approx(score["value"])


def test_long_tables_of_errors_start_with_what_matters_and_fold_the_rest(made):
    findings = Findings.from_json(read_record(made[0]))
    effects = replace(findings.error_effects, measurements=findings.error_effects.measurements * 3)
    page = render_page(replace(findings, error_effects=effects, development=None))
    assert re.search(r"As recorded[^a-z]* age ", text(page).partition("not measured at all")[2])
    assert "<summary>The other 30 lines</summary>" in page


def test_only_the_folds_that_ignore_the_inputs_share_their_risk():
    risk, count = pooled_risk(np.array([0.2, 0.2, 0.1, 0.7, 0.4, 0.4]), np.repeat([0, 1, 2], 2))
    assert count == 2 and risk == pytest.approx([0.3, 0.3, 0.1, 0.7, 0.3, 0.3])


@pytest.mark.parametrize("change", [{"page": "../x.html"}, {"benchmark_page": "x:y"}, {"scores": 1}])
def test_a_damaged_record_is_not_drawn(made, tmp_path, change):
    (tmp_path / "findings.json").write_text(json.dumps(read_record(made[0]) | change))
    with pytest.raises(InputError, match="is damaged"):
        read_record(tmp_path)


@pytest.mark.browser
def test_ratios_read_on_a_phone_and_print_whole_with_their_fold(made, tmp_path):
    page = made[0] / "report.html"
    assert phone_faults(page, tmp_path) == [] and paper_faults(page, tmp_path, "Letter", scripts=False) == []
    script = 'return page.querySelector(".points").getBoundingClientRect().bottom'
    assert visit(page.as_uri(), PHONE, tmp_path, script)[0] < 700


@pytest.mark.browser
def test_curves_read_on_a_phone_and_print_whole(made, tmp_path):
    with_model(made, AdditiveCox(), tmp_path)
    page = tmp_path / "report.html"
    assert phone_faults(page, tmp_path) == [] and paper_faults(page, tmp_path) == []


@pytest.mark.parametrize(
    ("labels", "shown"),
    [
        (["33.4757", "41.94935", "68.4627"], ["33.5", "41.9", "68.5"]),
        (["0.01", "0.02", "1200.4"], ["0.01", "0.02", "1200.4"]),
        (["up to 3", "above 3"], ["up to 3", "above 3"]),
    ],
)
def test_a_curves_points_are_named_by_few_digits(labels, shown):
    assert short_labels(pd.Series(labels)) == shown
