"""Competing events on the command line, on `survival::mgus2`."""

import io
import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competing_cohort import mgus2
from numpy.testing import assert_allclose, assert_array_equal
from report.browser import PHONE, paper_faults, phone_faults, visit
from report.test_cohort_page import text
from sklearn.base import clone

from robustsurv import Threat
from robustsurv.analysis import survival_curves
from robustsurv.assessment.assessed import read_assessed
from robustsurv.cli import main
from robustsurv.data.files.questions import DoubtError
from robustsurv.errors import InputError
from robustsurv.models import CauseSpecific, Cox
from robustsurv.runs.opening import open_run

pytestmark = pytest.mark.xdist_group("competing commands")

TABLE, INPUTS = mgus2(), ["age", "sex", "hgb", "mspike"]
CODED = TABLE[["id", *INPUTS]].assign(months=TABLE["time"], died=TABLE["event"])
RAW = TABLE.drop(columns=["time", "event"])
OUTCOME = ["--time", "months", "--event", "died", "--event-value", "1", "--competing-value", "2"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def assessed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("competing")
    CODED.to_csv(folder / "mgus2.csv", index=False)
    asked = ["--at", "240", "--threshold", "0.15", "--tolerance", "mspike=0.2", "--by", "sex", "--dir", "out"]
    small = ["--set", "methods=[cox,boosting,aalen_johansen]", "assessment.folds=3", "report=true"]
    with chdir(folder):
        assert main(["assess", "mgus2.csv", *OUTCOME, *asked, *small, "--cores", "1"]) == 0
    return folder / "out/results"


def printed(capsys, *command):
    assert main(list(map(str, command))) == 0
    said = capsys.readouterr()
    return pd.read_csv(io.StringIO(said.out)), said.err


def validated(*command):
    assert main(["validate", *map(str, command), "--at", "240"]) == 0
    return json.loads(Path("validation/validation.json").read_text())


@pytest.mark.parametrize(
    "said", [{}, {"event_values": [1]}, {"competing_values": [2]}, {"censor_values": [2]}]
)
def test_three_codes_are_never_guessed_at(read, said):
    with pytest.raises(DoubtError, match=r'"0" \(409 rows\), "1" \(115 rows\), "2" \(860 rows\)') as raised:
        read(CODED, **said)
    assert raised.value.likeliest == {}
    for answer in raised.value.questions[0].choices.values():
        options = {key: [*said.get(key, ()), *answer.get(key, ())] for key in {*said, *answer}}
        assert read(CODED, **options).outcomes.event.any()


def test_codes_words_and_a_column_of_its_own_give_the_same_outcomes(read, asked):
    words = CODED.assign(died=CODED["died"].map({0: "Alive", 1: "PCM", 2: "Death"}))
    error, raw = asked(RAW, time="ptime", event="pstat")
    assert error.likeliest == {"drop": ["futime"], "competing_event": "death"} and "death" not in raw.features
    for cohort in (
        raw,
        read(CODED, event_values=[1], competing_values=[2]),
        read(words, event_values=["pcm"], competing_values=["death"], censor_values=["alive"]),
    ):
        assert_array_equal(cohort.outcomes.codes, TABLE["event"])
        assert not cohort.cautions
    with pytest.raises(InputError, match="both an --event-value and a --competing-value"):
        read(CODED, event_values=[1], competing_values=[1, 2])
    with pytest.raises(InputError, match="1 or yes plainly means"):
        read(RAW.rename(columns={"death": "alive"}), time="ptime", event="pstat", competing_event="alive")


def test_a_censored_death_is_pointed_out(read):
    said = {"time": "ptime", "event": "pstat", "drop": ["futime", "death"]}
    (caution,) = read(RAW, **said).cautions
    assert "860 of the censored rows" in caution and "--competing-event death" in caution
    assert not read(RAW, **said, censor_values=[0]).cautions
    assert not read(RAW, time="futime", event="death", drop=["ptime", "pstat"]).cautions


def test_a_death_is_no_input_even_without_its_time(read):
    with pytest.raises(DoubtError, match="--competing-event death"):
        read(RAW.drop(columns="futime"), time="ptime", event="pstat")


def test_without_a_0_each_code_is_offered_as_the_censored_one(read):
    for said, answer in [({}, "--event-value 2 "), ({"event_values": [2]}, "")]:
        with pytest.raises(DoubtError, match=f":  {answer}--competing-value 3 --censor-value 1\n"):
            read(CODED.assign(died=CODED["died"] + 1), **said)


def test_an_analysis_refuses_outcomes_that_compete(read):
    cohort = read(CODED, event_values=[1], competing_values=[2])
    with pytest.raises(InputError, match="The analyses take one kind of event"):
        survival_curves(cohort.outcomes, cohort.features["sex"] == "m")


def test_a_model_that_was_fitted_on_a_file_keeps_its_event(read):
    cohort = read(CODED, event_values=[2], competing_values=[1])
    CauseSpecific(Cox()).fit(cohort.features, cohort.outcomes).save("model")
    found = validated("model", "cohort.csv", *OUTCOME[:4], "--event-value", 2, "--competing-value", 1)
    assert found["predicted_risk"] == pytest.approx(found["observed_risk"]["value"], abs=0.03)


def test_a_column_that_gives_the_competing_event_away_is_a_leak(read):
    with pytest.raises(DoubtError, match='"buried" seems to give the outcome away'):
        read(CODED.assign(buried=CODED["died"] == 2), event_values=[1], competing_values=[2])


def test_too_few_competing_events_stop_before_any_job(write, capsys):
    rare = CODED.assign(died=CODED["died"].mask((CODED["died"] == 2).cumsum().gt(2) & CODED["died"].eq(2), 0))
    assert main(["assess", str(write(rare)), *OUTCOME]) != 0
    assert "2 patients have a competing event" in capsys.readouterr().err


def test_an_assessment_works_in_incidences(assessed):
    found = read_assessed(assessed)
    assert isinstance(found.model, CauseSpecific) and found.method == "cox"
    assert_array_equal(found.y["event"], TABLE["event"])
    own = found.fold == 1
    without = clone(found.model).fit(found.X[~own], found.y[~own]).predict_incidence(found.X[own], [240], 1)
    assert_allclose(1 - found.held_out_survival[own], without[:, 0], atol=1e-9)
    page = text((assessed / "report.html").read_text("utf-8"))
    for words in ("cumulative incidence", "10.0% was observed", "Aalen-Johansen", "cause-specific", "848"):
        assert words in page
    # The test of proportional hazards is of a cause's hazard, and has its own scale of time.
    assert "Kaplan-Meier" not in page.replace("time on the Kaplan-Meier scale", "") and "Harrell" not in page
    assert "Incidence bands against Aalen-Johansen" in (assessed / "benchmark.html").read_text("utf-8")


def test_the_benchmarks_scores_are_those_of_evaluate(assessed):
    run = open_run(assessed)
    trained, threat = run.trained("cohort", "boosting"), Threat(tolerance={"mspike": 0.2})
    own = trained.model.evaluate(
        *trained.test, threat, y_train=trained.train.y, cause=1, attacks=["certified"]
    )
    scores = run.scores.query("method == 'boosting' and attack == 'certified' and eps in (0, 1)")
    assert_allclose(scores["value"], own["value"])
    assert "Another cause competes" in (assessed / "summary.md").read_text()


def test_predict_prints_incidences(assessed, write, capsys):
    rows, model = CODED.dropna()[:50], read_assessed(assessed).model
    table, said = printed(
        capsys, "predict", assessed / "model", write(rows), "--at", 240, "--threshold", 0.15
    )
    X = rows.assign(sex=rows["sex"].str.lower())
    low, high = model.incidence_bounds(X, [240], Threat(tolerance={"mspike": 0.2}), 1)
    known = [model.predict_incidence(X, [240], 1), low, high, model.predict_incidence(X, [240], 2)]
    assert_allclose(
        table[["incidence_240", "low_240", "high_240", "competing_240"]], np.hstack(known), atol=1e-6
    )
    assert_allclose(table["incidence_240"] + table["competing_240"] + table["event_free_240"], 1, atol=2e-6)
    assert_array_equal(table["side_240"] == "risk could cross", ((low < 0.15) & (high >= 0.15))[:, 0])
    assert "cumulative incidences" in said


def test_a_model_from_python_is_predicted_and_validated_by_its_own_codes(write, capsys):
    model = CauseSpecific(Cox()).fit(TABLE[INPUTS], TABLE[["time", "event"]])
    model.save("model")
    table = printed(capsys, "predict", "model", write(CODED), "--at", 60)[0]
    assert_allclose(table["incidence_2_60"], model.predict_incidence(TABLE[INPUTS], [60], 2)[:, 0], atol=1e-6)
    assert printed(capsys, "predict", "model", "cohort.csv", "--at", 60, "--cause", 2)[0]["low_60"].equals(
        table["low_2_60"]
    )
    deaths = validated("model", "cohort.csv", *OUTCOME[:4], "--event-value", 2, "--competing-value", 1)
    assert deaths["predicted_risk"] == pytest.approx(model.predict_incidence(TABLE[INPUTS], [240], 2).mean())
    assert deaths["observed_risk"]["value"] > 0.7 and deaths["counts"]["competing"] == 110
    raw = [str(write(RAW, "raw.csv")), "--time", "ptime", "--event", "pstat"]
    for more, message in [
        ([], "nothing in the file is said to compete"),
        (["--competing-event", "death"], "--cause 1"),
    ]:
        assert main(["validate", "model", *raw, *more, "--at", "240"]) != 0
        assert message in capsys.readouterr().err
    found = validated("model", *raw, "--competing-event", "death", "--cause", 1)
    assert found["observed_risk"]["value"] == pytest.approx(0.0998, abs=1e-4)


def test_a_model_that_censored_the_deaths_is_shown_to_overstate(write):
    Cox().fit(TABLE[INPUTS], TABLE[["time"]].assign(event=TABLE["event"] == 1)).save("model")
    found = validated("model", write(CODED), *OUTCOME)
    assert found["predicted_risk"] > 0.2 and found["scores"]["observed_expected"]["high"] < 0.6
    assert any("overstates" in caution for caution in found["cautions"])
    found = validated("model", write(RAW), "--time", "ptime", "--event", "pstat")
    assert any("--competing-event death" in caution for caution in found["cautions"])


@pytest.mark.browser
def test_the_page_reads_on_a_phone_and_prints_whole(assessed, tmp_path):
    page = assessed / "report.html"
    assert phone_faults(page, tmp_path) == [] and paper_faults(page, tmp_path) == []
    script = 'return page.querySelector(".points li").getBoundingClientRect().bottom'
    assert visit(page.as_uri(), PHONE, tmp_path, script)[0] < 700
