"""What a reader needs to reuse a cohort's page: its figures, its labels, and what was done to the inputs."""

import re
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from report.browser import lines_per_sheet, phone_faults
from report.test_cohort_page import text

import robustsurv
from robustsurv.assessment.findings import describe_columns
from robustsurv.assessment.model_effects import model_effects, partial_dependence
from robustsurv.assessment.page import opening, tables, verdicts
from robustsurv.assessment.page.folder import render_page
from robustsurv.assessment.report_data import Spread
from robustsurv.models import AdditiveCox, Cox
from robustsurv.pages.sheet import Sheet, house_style, wrapped

pytestmark = pytest.mark.xdist_group("page details")

CENTRE = "treatment_centre_of_randomisation"
BY_CENTRE = "-by-treatment-centre-of-randomisation"
CENTRES = ["University Hospital of Leeds, North", "University Hospital of Leeds, South"]


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(1)
    x10, x2 = generator.lognormal(size=(2, 300)).round(2)
    oedema = generator.permutation(np.repeat([0, 0.5, 1, 2], [255, 6, 33, 6]))
    years = generator.exponential(6 * np.exp(-0.8 * np.log(x10) - oedema)).round(3) + 0.001
    columns = {"x2": x2, "x10": x10, "oedema": oedema, "Stage": generator.choice(["IIB", "IIB", "IV"], 300)}
    table = pd.DataFrame(columns | {CENTRE: generator.choice(CENTRES, 300), "country": "UK"})
    table.loc[:19, "x2"], table.loc[20:29, "Stage"] = np.nan, None
    return table.assign(years=years, died=1 * (generator.random(300) < 0.8))


@pytest.fixture(scope="module")
def assessed(table):
    asked = {"at": 3, "threshold": 0.4, "by": [CENTRE], "tolerance": {"x2": 0.1, "x10": "20%"}, "folds": 3}
    return robustsurv.assess(
        table, time="years", event="died", outcome_name="death", methods=["cox"], **asked
    )


@pytest.fixture(scope="module")
def page(assessed):
    return render_page(assessed.findings)


def saved_figures(page):
    """By file name, the words in each."""
    links = re.findall(r'download="([^"]+)" href="data:image/svg\+xml;base64,([^"]+)"', page)
    drawings = {name: ElementTree.fromstring(b64decode(content)) for name, content in links}
    return {name: " ".join(each.text for each in svg.findall(".//{*}text")) for name, svg in drawings.items()}


def test_with_a_threshold_the_first_screen_says_how_far_a_risk_can_move(assessed):
    low, high = assessed.model.survival_bounds(assessed.X, [3], assessed.threat)
    typical, widest = 100 * np.median(high - low), 100 * np.max(high - low)
    sentence = f"a typical patient's risk over {typical:.1f} points, and the widest over {widest:.1f}."
    effects = assessed.findings.error_effects
    nobody = replace(effects.crossings, could_cross=0, random=Spread(0, 0, 0))
    for changes in ({}, {"crossings": nobody}, {"crossings": nobody, "certified": False}):
        found = replace(assessed.findings, error_effects=replace(effects, **changes))
        assert sentence in verdicts.errors(found).evidence


def test_the_page_says_what_was_imputed_and_what_was_not_used(page, table):
    first, rest = map(text, page.split("</header>"))
    assert '30. Each takes the training mean or the commonest level. Not used: "country".' in first
    cohort = rest.partition("Who is in the cohort")[2].partition("Methods")[0]
    assert f"imputed by the training mean ({table['x2'].mean():.3g}) 20 " in cohort
    assert (
        "imputed by the commonest level (iib) 10 " in cohort.lower()
        and "country has only one value" in cohort
    )
    assert re.search(r"Without [^.]*x2[^.]*, the value is imputed by the training mean\.", rest)


@pytest.mark.parametrize(("impute", "named"), [("median", "median"), ("knn", "nearest training rows")])
def test_each_way_of_imputing_is_called_what_it_is(assessed, impute, named):
    columns = describe_columns(Cox(impute=impute).fit(assessed.X, assessed.y), assessed.X)
    said = opening.who(replace(assessed.findings, columns=columns))
    assert named in said and "training mean" not in said
    assert columns[0].imputed_as == (assessed.X["x2"].median() if impute == "median" else None)


def test_a_fill_that_is_not_the_mean_is_not_called_so(assessed, table):
    model = Cox().fit(assessed.X, assessed.y)
    # As the import of a network does, whose transform fills with constants.
    model.preprocessor_.fill_[0], model.preprocessor_.commonest_["Stage"] = 0, "iv"
    filled = [
        (each.imputation, each.imputed_as) for each in describe_columns(model, assessed.X) if each.missing
    ]
    assert filled == [("fixed value", 0), ("fixed value", "iv")]
    equation = {"risk": "0.1 * (x2 + oedema)", "baseline_survival": {3: 0.6}, "if_missing": {"x2": 1.5}}
    found = robustsurv.validate(robustsurv.from_equation(equation), table, time="years", event="died", at=3)
    assert "Missing values: 20. Each takes the equation's own value." in opening.who(found)


def test_the_inputs_are_listed_by_name_and_their_errors_by_effect(assessed):
    names = [row[0] for row in tables.inputs(assessed.findings).rows if row[0]]
    assert names == ["oedema", "Stage", CENTRE, "x2", "x10"]
    assert [row[0] for row in tables.tolerances(assessed.findings).rows[1:]] == ["x10", "x2"]


def test_every_figure_can_be_saved_and_names_the_outcome_and_the_horizon(assessed, page):
    saved = saved_figures(page)
    assert len(saved) == page.count("<figure>") + 1 == 7
    assert {"kaplan-meier.svg", "schoenfeld-residuals.svg"} <= set(saved)
    for name in ("", BY_CENTRE):
        for axis in ("Predicted", "Observed"):
            assert f"{axis} risk of death within 3 years" in saved[f"calibration{name}.svg"]
        assert "Treat from this risk of death within 3 years" in saved[f"decision-curve{name}.svg"]
    ratio = assessed.findings.development.effects[0].ratios[0]
    assert (
        "Hazard ratio for death" in saved["hazard-ratios.svg"]
        and f"{ratio.value:.2f} (" in saved["hazard-ratios.svg"]
    )
    assert "download=" not in assessed._repr_html_()


def test_long_titles_are_whole(page):
    letters = saved_figures(page)[f"calibration{BY_CENTRE}.svg"].replace(" ", "").lower()
    assert all(f"{CENTRE}:{centre}".replace(" ", "").lower() in letters for centre in CENTRES)
    with house_style():
        assert wrapped("W" * 30, 100, title=True) == ["W" * 8] * 3 + ["W" * 6]
        sheet = Sheet("", 2)
        for centre in CENTRES:
            sheet.panel(centre)
        assert [each.get_text()[-5:] for each in sheet.figure.texts[1:]] == ["North", "South"]


def test_a_grade_has_a_ratio_for_each_of_its_values_however_rare(assessed):
    model = AdditiveCox().fit(X := assessed.X[["x10", "oedema"]], assessed.y)
    scores = model.predict(pd.DataFrame({"x10": 1, "oedema": [0, 0.5, 1, 2]}))
    (effect,) = (each for each in model_effects(model, model.effects(), X)[1] if each.column == "oedema")
    assert [each.label for each in effect.ratios] == ["0", "0.5", "1", "2"]
    assert [each.value for each in effect.ratios] == pytest.approx(np.exp(scores - scores[0]))
    assert all(each.low < each.value < each.high for each in effect.ratios[1:])
    averaged = partial_dependence(model, X, 3).query("column == 'oedema'")
    assert averaged["hazard_ratio"].to_numpy() == pytest.approx(np.exp(scores - scores[0]))


def test_net_benefit_weighs_only_those_treated_in_vain(page):
    assert "less the number treated in vain times the odds of the threshold" in text(page)


@pytest.mark.browser
def test_a_table_that_fills_a_sheet_leaves_no_sheet_nearly_empty(assessed, tmp_path):
    many = [replace(assessed.findings.columns[0], name=f"input {place}") for place in range(40)]
    (file := tmp_path / "page.html").write_text(
        render_page(replace(assessed.findings, columns=many)), "utf-8"
    )
    assert min(lines_per_sheet(file, tmp_path)) >= 10 and phone_faults(file, tmp_path) == []


def test_levels_are_spelt_as_in_the_table(assessed, page, table):
    options = {"time": "years", "event": "died", "at": 3, "by": ["Stage"]}
    validated = robustsurv.validate(assessed.model, table, **options)
    assert [group.label for group in validated.performance.subgroups] == ["IIB", "IV", None]
    assert assessed.ask(by="Stage").findings.performance.subgroups[0].label == "IIB"
    for shown in (text(page), text(render_page(validated))):
        assert "commonest level (IIB)" in shown and CENTRES[0] in shown
        assert not re.search(r"\b(iib|iv|leeds)\b", shown)
