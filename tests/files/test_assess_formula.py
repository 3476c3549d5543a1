"""``assess --formula`` fits, scores and shows the model that was specified, and no other."""

import html
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import rdata
from lifelines import CoxPHFitter

from robustsurv import assess, load, read_cohort, validate
from robustsurv.assessment.page.folder import render_page
from robustsurv.cli import main
from robustsurv.errors import InputError
from robustsurv.models import Cox

FORMULA = "age + log(bili) + ns(albumin, df=2) + sex * treated + C(grade) + strata(centre)"
OUTCOME = {"time": "years", "event": "died", "at": 1}


def table(rows=240, fading=0.0):
    random = np.random.default_rng(0)
    found = pd.DataFrame(
        {
            "age": random.normal(55, 10, rows).round(),
            "bili": random.lognormal(0, 0.8, rows).round(2),
            "albumin": random.normal(3.5, 0.4, rows).round(2),
            "sex": random.choice(["Female", "Male"], rows),
            "treated": random.integers(0, 2, rows),
            "grade": random.choice([2, 5, 10], rows),
            "centre": [7, 7, *random.integers(1, 4, rows - 2)],
            "noise": random.normal(size=rows).round(2),
        }
    )
    drawn = random.exponential(size=rows) / np.exp(0.03 * (found["age"] - 55)) / found["bili"] ** 0.7
    event, censoring = drawn ** np.exp(fading * found["treated"]), random.exponential(3, rows)
    return found.assign(years=np.minimum(event, censoring).round(4), died=(event < censoring).astype(int))


# Its further column gives the outcome away, which would raise a question if it were read.
TABLE = table().assign(death_recorded=lambda rows: rows["died"])


def text_of(findings):
    page = re.sub(r"<(style|script|svg).*?</\1>", "", render_page(findings), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


@pytest.fixture(scope="module")
def found():
    return assess(TABLE, **OUTCOME, formula=FORMULA, tolerance={"bili": "10%"})


def test_it_saves_the_fit_to_all_rows_and_scores_the_fits_without_each_fold(found):
    y = pd.DataFrame({"time": TABLE["years"], "event": TABLE["died"]})
    assert found.model.coef_ == pytest.approx(Cox(formula=FORMULA).fit(TABLE, y).coef_)
    assert found.dropped == dict.fromkeys(["noise", "death_recorded"], "not in the formula")
    held = found.fold == 0
    without = Cox(formula=FORMULA).fit(TABLE[~held], y[~held]).predict_survival(TABLE[held], [1])
    assert found.held_out_survival[held] == pytest.approx(without[:, 0], abs=1e-4)
    assert found.fold[0] != found.fold[1]  # the two patients of one centre


def test_the_page_has_lifelines_ratios_and_the_check_and_speaks_of_no_choice(found):
    plain = FORMULA.replace("ns(albumin, df=2)", "cr(albumin, knots=[KNOT], constraints='center')")
    plain = plain.replace("KNOT", str(TABLE["albumin"].median())).removesuffix(" + strata(centre)")
    theirs = CoxPHFitter().fit(TABLE, "years", "died", formula=plain, strata="centre").summary
    ends = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]
    text = text_of(found.findings)
    for label, name in {
        "log(bili)": "log(bili)",
        "Male against Female, where treated = 0": "sex[T.Male]",
        "10 against 2": "C(grade)[T.10]",
    }.items():
        assert "{} {:.2f} ({:.2f} to {:.2f})".format(label, *theirs.loc[name, ends]) in text
    assert "joint test of the curve" in text and "sex, where treated = 1" in text
    assert "Scaled Schoenfeld residuals" in text
    assert re.findall(r"chosen(?! to do harm)|choice|choosing", text) == ["chosen"]
    assert "nothing was chosen" in text and "shrunk" not in text


def test_a_formula_that_predicts_nothing_is_still_saved_and_the_first_screen_says_so():
    useless = assess(TABLE, **OUTCOME, formula="noise")
    assert useless.model.formula == "noise"
    assert "was not shown to beat ignoring the inputs" in " ".join(repr(useless).split())


def test_a_chosen_cox_model_gets_the_check_which_finds_a_changing_ratio():
    rows = table(fading=1.0)[["age", "bili", "treated", "years", "died"]]
    text = text_of(assess(rows, **OUTCOME, methods=["cox"], folds=3).findings)
    assert "The hazard ratios seem to change over time" in text and "It points to treated (p < 0.001)" in text


def test_a_level_that_one_fold_lacks_is_scored_and_an_infinite_ratio_is_named():
    rare = TABLE.assign(
        sex=TABLE["sex"].mask(TABLE.index == TABLE["years"][TABLE["died"] == 0].idxmax(), "X")
    )
    made = assess(rare, **OUTCOME, formula="log(bili) + sex")
    assert np.isfinite(made.held_out_survival).all()
    assert '"sex[x]" have no finite estimate' in made.findings.cautions[0]
    assert made.findings.development.cox.terms[1].ratios[1].value is None


def test_competing_causes_each_get_their_terms():
    rows = TABLE.assign(died=TABLE["died"] * (1 + (TABLE.index % 3 == 0)))
    made = assess(rows, **OUTCOME, event_values=1, competing_values=2, formula="log(bili) + strata(sex)")
    other = Cox(formula="log(bili) + strata(sex)").fit(
        rows, pd.DataFrame({"time": rows["years"], "event": rows["died"] == 2})
    )
    (term,) = made.findings.development.competing_cox.terms
    assert term.ratios[0].value == pytest.approx(np.exp(other.coef_[0]))


def test_the_command_writes_a_model_that_validates_and_predicts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("cohort.csv", index=False)
    outcome = ["--time", "years", "--event", "died", "--at", "1"]
    assert (
        main(["assess", "cohort.csv", *outcome, "--formula", "log(bili) + strata(sex)", "--dir", "out"]) == 0
    )
    assert json.loads((tmp_path / "out/results/recommendation.json").read_text())["decided_by"] == "formula"
    TABLE[:3].assign(bili=[1, 0, 2]).to_csv("new.csv", index=False)
    capsys.readouterr()
    main(["predict", "out/results/model", "new.csv", "--at", "1"])
    printed = capsys.readouterr()
    assert pd.read_csv(io.StringIO(printed.out))["survival_1"].isna().tolist() == [False, True, False]
    assert "log(bili) needs a value above 0" in printed.out + printed.err
    with pytest.raises(InputError, match=r"log\(bili\) needs a value above 0.*can reach 0"):
        validate(load("out/results/model"), TABLE, **OUTCOME, tolerance={"bili": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["cox"]}, "specifies the one model to fit"),
        ({"only": ["age"]}, "names the only inputs already"),
        ({"categories": ["grade"]}, '"grade" is not in the formula'),
        ({"drop": ["age"]}, '"age" is no input'),
        ({"tolerance": {"noise": 1}}, "not in the formula"),
        ({"tolerance": {"bili": 1}}, "can reach 0. Give a small share"),
        ({"formula": "agee"}, '`formula`: unknown column "agee"'),
        ({"formula": "age + years"}, "cannot be both `formula` and the outcome"),
        ({"formula": ""}, "no term to estimate"),
        ({"formula": "log(treated)"}, r"log\(treated\) needs a value above 0"),
        ({"formula": "age + I(age / 10)"}, "is aliased"),
        ({"formula": "age + strata(centre, sex, grade)"}, "has one patient"),
    ],
    ids=str,
)
def test_what_cannot_go_with_the_formula_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        assess(TABLE, **OUTCOME, **{"formula": "age + log(bili)"} | options)


def terms_of(source, formula):
    terms = assess(source, **OUTCOME, formula=formula, tolerance={"age": 1}).findings.development.cox.terms
    return {term.name: term for term in terms}


def test_the_reference_is_a_factors_first_level_or_the_lowest_code(tmp_path):
    rows = TABLE[["age", "years", "died"]].assign(sex=pd.Categorical(TABLE["sex"], ["Male", "Female"]))
    rows.to_stata(tmp_path / "rows.dta", write_index=False)
    rdata.write_rds(tmp_path / "rows.rds", rows.set_axis(range(1, len(rows) + 1)))
    for source in (rows, tmp_path / "rows.dta", tmp_path / "rows.rds"):
        sex = read_cohort(source, time="years", event="died").features["sex"]
        assert list(sex.cat.categories) == ["male", "female"]
    assert terms_of(tmp_path / "rows.dta", "age + sex")["sex"].ratios[0].label == "Female against Male"


def test_a_slope_within_each_level_is_no_comparison_and_no_knot_is_one_patients_value():
    terms = terms_of(TABLE, "sex / age + ns(albumin, df=2)")
    assert [each.label for each in terms["sex:age"].ratios] == ["where sex = Female", "where sex = Male"]
    assert terms["ns(albumin, df=2)"].knots == (
        None,
        pytest.approx(TABLE["albumin"].median(), abs=0.01),
        None,
    )
