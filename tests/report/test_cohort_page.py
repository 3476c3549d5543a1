"""The page for a cohort's reader: each sentence in each of its branches, and the page in Chromium."""

import json
import re
import shutil
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report.browser import PHONE, paper_faults, phone_faults, visit

from robustsurv import from_equation, validate, write_validation
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.page import opening, tables, verdicts
from robustsurv.assessment.page.folder import render_page
from robustsurv.assessment.performance import performance
from robustsurv.assessment.report_data import Spread
from robustsurv.assessment.sample import Score
from robustsurv.metrics import decision_curve
from robustsurv.outcomes import Outcomes

HOSTILE = "<script>$x^$</script>"
EQUATION = {
    "time_unit": "years",
    "risk": "0.06 * (age - 60) + 0.3 * marker",
    "baseline_survival": {5: 0.6},
    "if_missing": {"marker": 0},
}


@pytest.fixture(scope="module")
def rows():
    generator = np.random.default_rng(2)
    age, marker = generator.integers(40, 80, 500), generator.normal(size=500).round(2)
    risk = 1 - 0.6 ** np.exp(0.06 * (age - 60) + 0.3 * marker)
    event, end = generator.exponential(-5 / np.log1p(-risk)), generator.uniform(2, 12, 500)
    site = ["tiny"] * 4 + [HOSTILE, "north"] * 248
    columns = {"age": age, "marker": marker, "t": np.minimum(event, end), "died": 1 * (event < end)}
    return pd.DataFrame(columns | {"risk": risk, HOSTILE: site})


@pytest.fixture(scope="module")
def findings(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("cohort") / "cohort.csv"
    rows.assign(age=rows["age"].mask(rows.index == 9), marker=rows["marker"].mask(rows.index == 8)).to_csv(
        path
    )
    options = {"threshold": 0.3, "by": [HOSTILE], "drop_refused": True, "outcome_name": "death"}
    options["threat"] = {"tolerance": {"age": 1.5, "marker": 0.1}}
    return validate(
        from_equation(EQUATION | {"name": HOSTILE}), path, time="t", event="died", at=5, **options
    )


@pytest.fixture(scope="module")
def page(findings, tmp_path_factory):
    return write_validation(findings, tmp_path_factory.mktemp("page"))


def text(html):
    html = re.sub(r"<(style|script|svg)\b.*?</\1>", "", html, flags=re.DOTALL)
    return " ".join(unescape(re.sub("<[^>]+>", " ", html)).split())


def scored(findings, rows, risk, threshold=0.3):
    outcomes = Outcomes(rows["t"].to_numpy(), rows["died"].to_numpy(bool))
    return replace(findings, performance=performance(outcomes, risk, 5, threshold=threshold))


def said(findings):
    return " ".join(f"{point.verdict} {point.evidence}" for point in opening.opening(findings))


def test_the_first_screen_is_plain_and_its_numbers_stand_below(findings, rows, page):
    html = page.read_text()
    first, rest = map(text, html.split("</header>"))
    assert f"{HOSTILE} in cohort.csv The risk of death within 5 years. 499 patients" in first
    assert "Left out: 1 of the file's 500 rows. Missing values: 1." in first
    assert "Assumed errors: age ±1.5 and marker ±0.1" in first
    assert not re.search(r"\b(eps|fgsm|seed|baseline|threat|adversar\w+|Brier|concordance)\b", first)
    ranking, *others = opening.opening(findings)
    for share in re.findall(r"\d\d\.\d", ranking.evidence):
        assert f"{float(share) / 100:.3f}" in rest
    for number in re.findall(r"\d+(?:\.\d+)?", " ".join(point.evidence for point in others)):
        assert re.search(rf"(?<![\d.]){re.escape(number)}(?!\.?\d)", rest), number
    assert HOSTILE not in html and "$x^$" in html and "tiny: Too few patients: 4" in rest


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            lambda p: p,
            ["ranks patients better than chance", "It beats giving", "not clearly too high", "30% beats"],
        ),
        (lambda p: 1 - p, ["worse than chance", "It is worse than giving", "wrong order", "does worse than"]),
        (lambda p: 1 - (1 - p) ** 2, ["Its risks are too high."]),
        (lambda p: 1 - (1 - p) ** 0.1, ["Its risks are too low.", "does worse than treating everyone"]),
        (lambda p: 0.45 + (p - 0.45) / 4, ["are too close to their average."]),
        (lambda p: p**3 / (p**3 + (1 - p) ** 3), ["are too extreme."]),
        (
            lambda p: 0 * p + 0.45,
            ["not shown to rank", "not shown to beat", "no better than treating everyone"],
        ),
    ],
)
def test_the_verdicts_name_the_fault_that_was_built_in(findings, rows, change, expected):
    sentences = said(scored(findings, rows, change(rows["risk"].to_numpy())))
    assert [part for part in expected if part not in sentences] == []


def test_a_verdict_needs_the_whole_interval_as_it_is_printed(findings):
    def verdict(point, **scores):
        changed = replace(findings.performance, scores={**findings.performance.scores, **scores})
        return point(replace(findings, performance=changed) if point is verdicts.benefit else changed).verdict

    assert "not shown" in verdict(verdicts.ranking, concordance=Score(0.55, 0.5004, 0.6))
    assert "no interval" in verdict(verdicts.ranking, concordance=Score(1.0, note="At the end."))
    assert "off by 8.0 points" in verdict(verdicts.calibration, ici=Score(0.08, 0.02, 0.14))
    assert "may beat" in verdict(verdicts.benefit, net_benefit=Score(0.2, -0.1, 0.3))
    assert "worse than treating nobody" in verdict(verdicts.benefit, net_benefit=Score(-0.05, -0.1, -0.01))


def test_treating_nobody_is_not_clearly_worse_than_a_rival_that_is_itself_uncertain(findings, rows):
    observed, low = findings.performance.observed_risk.value, rows["risk"] / 10
    assert "may do worse than treating everyone" in said(scored(findings, rows, low, observed - 0.01))
    assert "does no better than treating nobody" in said(scored(findings, rows, low, observed + 0.1))


def test_the_lead_over_treating_all_is_paired_as_a_jackknife_pairs_it(findings, rows):
    rows = rows.head(150)
    y, risk = Outcomes(rows["t"].to_numpy(), rows["died"].to_numpy(bool)), rows["risk"].to_numpy()

    def difference(kept):
        curve = decision_curve(y[kept], risk[kept], 5, [0.45])
        return (curve.model - curve.treat_all).item()

    lead = performance(y, risk, 5, threshold=0.45).lead_over_treating_all
    error = np.std([difference(np.arange(150) != row) for row in range(150)]) * np.sqrt(149)
    assert lead.value == pytest.approx(difference(np.ones(150, bool)))
    assert (lead.high - lead.value) / 1.976 == pytest.approx(error, rel=0.08)


def test_the_verdict_on_treating_all_follows_the_paired_interval(findings, rows):
    close = scored(findings, rows, rows["risk"], 0.25)
    own, everyone = close.performance.scores["net_benefit"], tables.treating_all(close.performance)
    assert own.low < everyone and close.performance.lead_over_treating_all.low > 0
    assert re.search("25% beats treating all or none.* The difference from treating all is", said(close))
    spared = rows.index[rows["t"] > 5][:5]
    assert "may beat" in said(scored(findings, rows, np.where(rows.index.isin(spared), 0.1, 0.5), 0.2))


def test_without_a_threshold_the_decision_curve_stays_and_is_not_judged(findings, rows):
    changed = scored(findings, rows, rows["risk"], None)
    shown = text(render_page(changed))
    assert "so there is no verdict on this" in shown and "Threshold By the model Treat all" in shown
    assert "decisions" not in opening.summary(changed) and "decisions" in opening.summary(findings)
    for words in (shown, opening.plain_summary(changed), str(opening.summary(changed))):
        assert not re.search("Treating from|differs from that of treating all", words)


def test_the_first_screen_names_a_subgroup_with_its_fault(findings, rows):
    y, ward = Outcomes(rows["t"].to_numpy(), rows["died"].to_numpy(bool)), rows.index % 2
    risk = rows["risk"].mask(ward == 1, 1 - (1 - rows["risk"]) ** 0.5)
    split = replace(findings, performance=performance(y, risk, 5, groups={"ward": ward}))
    sentence = r"1 of 2 subgroups shows a clear fault\. Where ward is 1\b.*, its risks are too low\."
    assert re.fullmatch(sentence, opening.about_subgroups(split))


def test_random_errors_in_categories_are_explained_where_they_are_quoted(findings):
    age, marker = findings.error_effects.measurements
    levels = [replace(marker, column=name, kind="category", tolerance=None) for name in ("sex", "arm")]
    effects = replace(findings.error_effects, measurements=(age, *levels))
    changed = replace(findings, error_effects=effects, threat=replace(findings.threat, category_changes=1))
    evidence = verdicts.errors(changed).evidence
    assert "up to 1 of 2 categories wrong" in evidence and "every patient it redraws 1 category" in evidence
    assert "redraws" not in said(findings)


def test_a_proved_concordance_is_a_floor_that_is_rounded_down(findings):
    ranks = replace(findings.error_effects.concordance, worst=0.6129)
    page = render_page(replace(findings, error_effects=replace(findings.error_effects, concordance=ranks)))
    assert "provably cannot take it below 0.612." in text(page)


def test_scores_that_the_rows_cannot_give_are_said_to_be_so(findings, rows):
    few = pd.concat([rows[rows["died"] == 0].head(20), rows[(rows["died"] == 1) & (rows["t"] < 5)].head(2)])
    shown = text(render_page(scored(findings, few, few["risk"])))
    assert "2 events by then, which is few" in shown and "There is no decision curve. Too few" in shown
    assert shown.count("cannot be judged. Too few patients have the event") == 3
    assert not re.search(r"\b(None|nan|Concordance is)\b", shown)


def test_without_a_threshold_nobody_is_classified(findings, rows):
    effects = replace(findings.error_effects, threshold=None, crossings=None)
    sentences = said(replace(scored(findings, rows, rows["risk"], None), error_effects=effects))
    assert "Treating from" not in sentences and "nobody is classified" in sentences
    assert "across" not in sentences


def test_only_a_certificate_is_called_a_proof(findings):
    def changed(**changes):
        return replace(findings, error_effects=replace(findings.error_effects, **changes))

    found = findings.error_effects.crossings
    point = verdicts.errors(findings)
    assert f"about {found.random.mean:.0f} of 499" in point.verdict
    assert f"at most {found.could_cross} ({found.could_rise} up" in point.evidence
    searched = text(render_page(changed(certified=False, why_uncertified="it is a function")))
    assert "which can miss some" in searched
    assert not re.search("prov(ed|abl)|guarantee|at most|at worst|could cross", searched, re.IGNORECASE)

    nobody = replace(found, could_cross=0, random=Spread(0, 0, 0))
    assert "proved for all 499" in said(changed(crossings=nobody))
    assert "That is no proof" in said(changed(crossings=nobody, certified=False))
    assert "move none of 499" in said(changed(crossings=replace(found, random=Spread(0, 0, 0))))
    still = tuple(replace(each, alone=None) for each in findings.error_effects.measurements)
    unmoved = text(render_page(changed(crossings=nobody, measurements=still)))
    assert "Measurement error was not examined" in unmoved and not re.search("[Pp]rov(ed|abl)", unmoved)


def test_what_an_earlier_version_assumed_is_shown_but_proves_nothing(findings):
    shown = text(render_page(replace(findings, error_source="default")))
    assert f"could move {findings.error_effects.could_cross} of 499" in shown and "Stay below 30%" in shown
    assert not re.search("provabl|are proved", shown, re.IGNORECASE)


def test_findings_print_as_their_first_screen(findings):
    assert repr(findings) == str(findings) and repr(findings).startswith(opening.title(findings))
    assert repr(findings).count("\n") < 30 and "It ranks patients better than chance." in repr(findings)
    score = findings.performance.scores["auc"]
    assert re.search(
        rf"auc +{score.value:.3f} +{score.low:.3f} +{score.high:.3f}", repr(findings.performance)
    )
    assert f"<td>{score.low:.3f}</td>" in findings.performance._repr_html_()


def test_a_notebook_gets_no_style_sheet_or_script_and_a_users_text_stays_text(findings):
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = words.append
    parser.feed(replace(findings, cautions=(HOSTILE,), cohort='"><img>')._repr_html_())
    assert {tag for tag, _ in tags} == {"div", "p", "b", "br", "details", "summary", "iframe"}
    assert f'{HOSTILE} in "><img>' in words and HOSTILE in words and "mathjax_ignore" in tags[0][1]["class"]
    frame = tags[-1][1]
    assert frame["sandbox"] == "" and HOSTILE not in frame["srcdoc"]
    assert "Calibration: are the risks right?" in frame["srcdoc"]


def test_the_written_record_opens_as_the_same_findings(findings, page):
    opened = Findings.from_json(json.loads(page.with_name("validation.json").read_bytes()))
    assert opened == findings and repr(opened) == repr(findings)


def test_a_record_of_version_0_2_opens_and_may_be_replaced(tmp_path):
    stored = Path(__file__).with_name("validation_0.2.0.json")
    record = json.loads(stored.read_bytes())
    opened = Findings.from_json(record)
    assert opened.as_json()["scores"] == record["scores"] and record["summary"]["ranking"][:60] in repr(
        opened
    )
    shutil.copy(stored, tmp_path / "validation.json")
    assert "Calibration: are the risks right?" in write_validation(opened, tmp_path).read_text("utf-8")


@pytest.mark.browser
def test_it_reads_on_a_phone_with_the_findings_on_the_first_screen(page, tmp_path):
    assert phone_faults(page, tmp_path) == []
    script = 'return page.querySelector(".points").getBoundingClientRect().bottom'
    assert visit(page.as_uri(), PHONE, tmp_path, script)[0] < 700


@pytest.mark.browser
@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_it_prints_whole(page, tmp_path, paper):
    assert paper_faults(page, tmp_path, paper) == []
