import json
from dataclasses import replace

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index
from local_cohort import QUESTION, draw, log_hazard, outcomes, risk

from robustsurv import from_equation, from_function, validate
from robustsurv.assessment.differences import differences
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.measures import SCORES, point_value
from robustsurv.assessment.performance import read_sample
from robustsurv.cli import main
from robustsurv.data.files.questions import DoubtError
from robustsurv.errors import InputError
from robustsurv.outcomes import as_outcomes

OLD = {
    "name": "Old",
    "time_unit": "years",
    "risk": '0.05 * (age - 60) + 0.6 * (grade == "high")',
    "baseline_survival": {5: 0.5},
    "levels": {"grade": ["low", "mid", "high"]},
}
NEW = OLD | {"name": "New", "risk": OLD["risk"] + " + 0.7 * (marker - 3)"}


@pytest.fixture(scope="module")
def table():
    return draw(400)


def compare(table, first=NEW, other=OLD, **options):
    first, other = (from_equation(each) if isinstance(each, dict) else each for each in (first, other))
    return validate(first, table, against=other, **QUESTION | options)


def samples(table, first, second):
    sample = read_sample(as_outcomes(outcomes(table)), first, 5, None, None)
    return sample, replace(sample, probability=second)


def two_risks(table):
    """The true ones, and those of a model that lacks the marker and is too low."""
    whole = log_hazard(table)
    without = whole - 0.7 * (table["marker"].to_numpy() - 3)
    return -np.expm1(-0.5 * np.exp(whole)), -np.expm1(-0.35 * np.exp(without))


def test_differences_and_changes_of_side_agree_with_lifelines(table):
    found = compare(table, threshold=0.5, by="smoker").comparison
    new, old = (risk(from_equation(each), table) for each in (NEW, OLD))

    def gain(rows):
        time, event = table["t"].clip(upper=5)[rows], (table["died"] * (table["t"] <= 5))[rows]
        return concordance_index(time, -new[rows], event) - concordance_index(time, -old[rows], event)

    assert found.differences["concordance"].value == pytest.approx(gain(table["t"] > 0))
    for group in found.subgroups:
        assert group.differences["concordance"].value == pytest.approx(gain(table["smoker"] == group.label))
    up = (new >= 0.5) & (old < 0.5)
    curve = KaplanMeierFitter().fit(table["t"][up], table["died"][up])
    assert (found.sides["up"].rows, sum(each.rows for each in found.sides.values())) == (up.sum(), 400)
    assert found.sides["up"].observed.value == pytest.approx(1 - curve.predict(5))


def test_intervals_are_those_of_a_paired_bootstrap(table):
    first, second = samples(table, *two_risks(table))
    names = [name for name in SCORES if name not in ("ici", "e50", "e90")]
    draws = np.random.default_rng(0).integers(0, 400, (150, 400))
    drawn = [[point_value(first[r], n, 0.5) - point_value(second[r], n, 0.5) for n in names] for r in draws]
    found = differences(first, second, 0.5)
    errors = [(found[name].high - found[name].low) / 2 / 1.966 for name in names]
    assert errors == pytest.approx(np.std(drawn, axis=0), rel=0.2)


def test_intervals_cover_the_true_differences():
    large = draw(40_000, seed=1000)
    first, second = samples(large, *two_risks(large))
    truth = {name: point_value(first, name, 0.5) - point_value(second, name, 0.5) for name in SCORES}
    cohorts = (draw(300, seed) for seed in range(50))
    found = [differences(*samples(each, *two_risks(each)), 0.5) for each in cohorts]
    covered = [
        np.mean([each[name].low <= truth[name] <= each[name].high for each in found]) for name in SCORES
    ]
    assert min(covered) >= 0.85 and 0.92 <= np.mean(covered) < 0.99


def test_a_model_differs_by_nothing_from_itself_in_another_unit(table):
    in_days = NEW | {"time_unit": "days", "baseline_survival": {1826.25: 0.5}}
    errors = {"uncertainty": {"age": "sd:5,mean:60,spread:10"}, "tolerance": {"marker": 0.3}}
    findings = compare(table, NEW, in_days, time_unit="years", threshold=0.5, category_changes=1, **errors)
    found = findings.comparison
    assert (findings.model, found.other) == ("The first model", "The second model")
    for scores in (found.differences, found.likely.at_random, found.limited.at_random):
        assert all((each.value, each.low, each.high) == (0, 0, 0) for each in scores.values())
    assert set(found.limited.found.values()) == {0}


def test_swapping_the_models_changes_only_the_signs(table):
    options = {"threshold": 0.5, "tolerance": {"marker": 0.2, "age": 1}}
    one, other = compare(table, **options).comparison, compare(table, OLD, NEW, **options).comparison
    for name in ("concordance", "brier", "net_benefit"):
        assert one.differences[name].low == pytest.approx(-other.differences[name].high)
    assert one.limited.proved == pytest.approx({name: -value for name, value in other.limited.proved.items()})
    assert one.sides["up"].rows == other.sides["down"].rows


def test_a_row_that_either_model_refuses_is_scored_by_neither(table):
    table = table.assign(marker=table["marker"].mask(table.index < 7))
    with pytest.raises(DoubtError, match=r"For New \(`against`\): The model has no answer for 7 of 400"):
        compare(table, OLD, NEW)
    findings = compare(table, OLD, NEW, drop_refused=True)
    assert findings.left_out == {"New cannot score them": 7}
    assert (
        findings.performance.scores == validate(from_equation(OLD), table[7:], **QUESTION).performance.scores
    )


def test_a_noisy_marker_loses_its_gain_and_a_precise_one_keeps_it(table):
    precise = compare(table, tolerance={"marker": 0.02})
    assert "gain of New in concordance survives" in repr(precise)
    assert "It is proved that no errors within the limits erase" in " ".join(repr(precise).split())
    assert " ".join(repr(precise).split()).count("It is assumed that") == 1
    noisy = compare(table, uncertainty={"marker": "sd:2,mean:3,spread:3"})
    assert "no longer clear" in repr(noisy)
    generator, old = np.random.default_rng(1), risk(from_equation(OLD), table)
    wrong = (table.assign(marker=table["marker"] + generator.normal(0, 2, 400)) for _ in range(20))
    pairs = [samples(table, risk(from_equation(NEW), each), old) for each in wrong]
    gain = np.mean(
        [point_value(a, "concordance", None) - point_value(b, "concordance", None) for a, b in pairs]
    )
    assert noisy.comparison.likely.at_random["concordance"].value == pytest.approx(gain, abs=0.015)


def test_the_proved_limit_holds_for_the_worst_errors_and_is_reached_where_no_input_is_shared(table):
    limited = compare(table, tolerance={"marker": 0.3}).comparison.limited
    event = (table["died"] == 1) & (table["t"] <= 5)
    worst = table.assign(marker=table["marker"] + np.where(event, -0.3, 0.3))
    first, second = samples(table, risk(from_equation(NEW), worst), risk(from_equation(OLD), table))
    gains = {
        name: point_value(first, name, None) - point_value(second, name, None) for name in limited.proved
    }
    assert limited.proved["scaled_brier"] == pytest.approx(gains["scaled_brier"])
    assert limited.found == pytest.approx(gains) and limited.proved["concordance"] <= gains["concordance"]


def test_nothing_is_proved_without_both_certificates_and_replicates_may_be_of_one_model(table):
    new = from_equation(NEW)
    function = from_function(
        lambda X, at: (1 - risk(new, X)[:, None]) ** (at / 5), table[["age", "grade", "marker"]]
    )
    second = table[["marker"]] + np.random.default_rng(0).normal(0, 0.3, (400, 1))
    found = compare(table, OLD, function, tolerance={"marker": 0.1}, replicates=second).comparison
    assert found.limited.found and not found.limited.proved and "marker" in found.likely.errors
    with pytest.raises(InputError, match="markre"):
        compare(table, tolerance={"markre": 1})


def test_a_lead_of_each_model_is_given_to_that_model(table):
    far_off = NEW | {"baseline_survival": {5: 0.95}}
    said = " ".join(repr(compare(table, OLD, far_off, tolerance={"marker": 0.02})).split())
    assert "Old ranks patients worse, but is more accurate than New." in said
    assert (
        "The gain of Old in accuracy survives" in said and "The gain of New in concordance survives" in said
    )


def test_a_model_without_a_unit_is_never_read_in_the_other_ones(table):
    in_days = {key: value for key, value in NEW.items() if key != "time_unit"}
    in_days, days = in_days | {"baseline_survival": {1826: 0.5}}, table.assign(t=table["t"] * 365.25)
    with pytest.raises(DoubtError, match="If its times are in days:  against_time_unit='days'"):
        compare(days, NEW, in_days, time_unit="days")
    found = compare(days, NEW, in_days, time_unit="days", against_time_unit="days")
    assert found.comparison.differences["brier"].value == 0


def test_a_column_of_two_kinds_is_named_and_then_nothing_is_proved(table):
    rows = table.assign(stage=np.arange(400) % 3 + 1)
    as_number, as_levels = (each | {"risk": each["risk"] + " + 0.01 * stage"} for each in (NEW, OLD))
    as_levels["levels"] = OLD["levels"] | {"stage": [1, 2, 3]}
    findings = compare(rows, as_number, as_levels, tolerance={"stage": 1, "marker": 0.01})
    assert not findings.comparison.limited.proved and 'leaves "stage" as recorded' in " ".join(
        repr(findings).split()
    )


def test_the_command_writes_the_differences_and_a_page_that_keeps_names_as_text(
    table, write, tmp_path, capfd
):
    files = [str(write(json.dumps(each), f"{each['name']}.yaml")) for each in (NEW, OLD)]
    question = ["--time", "t", "--event", "died", "--at", "5", "--threshold", "0.5", "--by", "smoker"]
    names = ["--against", files[1], "--against-name", "_<b>$x$", "--dir", str(tmp_path / "both")]
    assert main(["validate", files[0], str(write(table)), *question, *names, "--tolerance", "age=1"]) == 0
    assert "New ranks patients better than _<b>$x$." in capfd.readouterr().out
    record, page = json.loads((tmp_path / "both/validation.json").read_text()), tmp_path / "both/report.html"
    assert list(record["differences"]) == list(SCORES)
    assert list(record["differences"]["concordance"]) == ["value", "low", "high"]
    assert Findings.from_json(record).comparison.differences["auc"].low == record["differences"]["auc"]["low"]
    assert "<b>$x$" not in page.read_text() and "_&lt;b&gt;$x$</text>" in page.read_text()
