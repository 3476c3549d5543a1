"""When a model is recommended, and when none is. Run with -s to see the rates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report.examples import made_up_run

from robustsurv import Threat
from robustsurv.assessment import choice
from robustsurv.assessment.choice import LEVEL, association, choose, choose_all, nested_scores
from robustsurv.assessment.cross_validation import RowScores
from robustsurv.assessment.folds import Folds
from robustsurv.assessment.question import horizon, time_unit
from robustsurv.assessment.reasons import notes, reason
from robustsurv.data.splits import Cohort
from robustsurv.errors import InputError
from robustsurv.outcomes import Outcomes
from robustsurv.report.answer import answer

ROWS = 200
TIME = np.arange(1.0, ROWS + 1)
NOISE = np.random.default_rng(1).normal(size=ROWS)


def made_up_folds(x, patient=None, event=None):
    outcomes = Outcomes(TIME, np.ones(ROWS, bool) if event is None else event)
    patient = np.arange(ROWS) if patient is None else patient
    return Folds.of(Cohort(pd.DataFrame({"x": x}), outcomes, np.ones(ROWS), patient), 4)


def made_up(clean, certified, risk=NOISE, spread=0.0):
    """Against a candidate without `spread`, the paired standard error is ``spread / sqrt(ROWS)``."""
    wobble = spread * (-1) ** np.arange(ROWS)
    return RowScores(*(np.tile(each, (5, 1)) for each in (clean + wobble, certified + wobble, risk)))


FLAT = made_up(0.25, 0.25, np.zeros(ROWS))
LINKED, UNLINKED = made_up_folds(TIME), made_up_folds(NOISE)


def chosen(folds, methods=None, **scores):
    return choose(folds, (), {"flat": FLAT, **scores}, methods or ["flat", *scores], "flat")


@pytest.mark.parametrize(
    ("cox", "net", "expected", "words"),
    [
        # One standard error is 0.00707.
        ((0.208, 0.21), (0.2, 0.4), ("net", "accuracy"), "the most accurate"),
        ((0.207, 0.21), (0.2, 0.4), ("cox", "robustness"), "of those that tied, its worst case"),
        ((0.2, 0.4), (0.207, 0.21), ("net", "robustness"), "tied in accuracy with cox"),
        ((0.207, 0.217), (0.2, 0.21), ("cox", "simplicity"), "the simplest"),
        ((0.207, 0.4), (0.2, np.nan), ("cox", "robustness"), "it alone has a proven limit"),
        ((0.208, 0.21), (0.2, np.nan), ("net", "accuracy"), "the most accurate"),
        ((0.207, np.nan), (0.2, np.nan), ("cox", "simplicity"), "none has a proven limit"),
        ((0.251, 0.26), (0.249, 0.4), ("net", "accuracy"), "the only candidate"),
        ((0.251, 0.26), (0.26, 0.4), ("flat", "no_gain"), "No model beats"),
    ],
)
def test_accuracy_decides_and_robustness_breaks_ties(cox, net, expected, words):
    choice = chosen(LINKED, cox=made_up(*cox, spread=0.1), net=made_up(*net))
    assert (choice.method, choice.decided_by) == expected
    assert choice.beats_ignoring_inputs == (choice.method != "flat") and words in reason(choice)


@pytest.mark.parametrize(
    ("ibs", "verdict"),
    [(0.192, "chosen"), (0.193, "set_aside"), (0.207, "set_aside"), (0.208, "less_accurate")],
)
def test_a_challenger_must_be_clearly_more_accurate(ibs, verdict):
    scores = {"flat": FLAT, "cox": made_up(0.2, 0.4), "trees": made_up(ibs, 0.21, spread=0.1)}
    choice = choose(LINKED, (), scores, list(scores), "flat", ["trees"])
    assert choice.table.at["trees", "verdict"] == verdict
    assert ("easier to read" in reason(choice)) == (verdict == "set_aside")
    assert choose(LINKED, (), scores, ["trees"], "flat", ["trees"]).method == "trees"


def preferring(winners):
    """Scores on which each of `Folds.choices` has a clear winner, and the simpler of the others is next."""
    scores = {"flat": FLAT}
    for name, usual in (("cox", 0.2), ("curves", 0.21), ("trees", 0.22)):
        clean = [{name: 0.1, "flat": 0.3}.get(winner, usual) for winner in winners]
        scores[name] = replace(made_up(0, np.nan), clean=np.outer(clean, np.ones(ROWS)))
    return scores


@pytest.mark.parametrize(
    ("in_folds", "on_all_rows", "saved"),
    [
        ("cox cox curves flat", "trees", "cox"),
        ("cox cox curves curves", "curves", "cox"),
        ("cox curves curves trees", "curves", "curves"),
        ("cox trees trees trees", "curves", "cox"),
        ("trees trees trees trees", "curves", "curves"),
        ("cox trees trees trees", "trees", "trees"),
        ("flat curves curves trees", "cox", "cox"),
        ("flat flat cox trees", "cox", "flat"),
        ("flat flat flat flat", "trees", "flat"),
        ("cox cox cox cox", "flat", "flat"),
    ],
)
def test_a_method_that_the_folds_do_not_support_is_not_saved_over_a_simpler_one(in_folds, on_all_rows, saved):
    scores = preferring([*in_folds.split(), on_all_rows])
    *inner, choice = choose_all(LINKED, scores, list(scores), "flat")
    assert [each.method for each in inner] == in_folds.split()
    assert (choice.method, choice.beats_ignoring_inputs) == (saved, saved != "flat")
    overruled = saved != on_all_rows
    assert (choice.table.at[on_all_rows, "verdict"] == "unsupported") == overruled
    assert ("with some patients left out" in reason(choice, allows_error=False)) == overruled


def test_a_patients_rows_count_once_in_the_standard_error():
    scores = {"cox": made_up(0.208, 0.21, spread=0.1), "net": made_up(0.2, 0.4)}
    choice = chosen(made_up_folds(TIME, patient=np.arange(ROWS) % 100), **scores)
    assert choice.table.at["cox", "behind_se"] == pytest.approx(0.1 / np.sqrt(100))
    assert choice.method == "cox"


@pytest.mark.parametrize(
    ("methods", "risk", "expected"),
    [
        (["flat", "cox", "net"], NOISE, ("flat", False)),
        (["flat", "cox", "net"], -TIME, ("net", True)),
        (["cox", "net"], NOISE, ("cox", False)),
        (["flat"], -TIME, ("flat", False)),
    ],
)
def test_without_a_link_a_better_brier_score_is_not_enough(methods, risk, expected):
    choice = chosen(UNLINKED, methods, cox=made_up(0.24, 0.24), net=made_up(0.2, 0.2, risk))
    assert (choice.method, choice.beats_ignoring_inputs) == expected
    assert ("Do not rely on it" in reason(choice)) == (choice.method == "cox")


def test_a_defence_that_left_a_constant_does_not_beat_ignoring_the_inputs():
    choice = chosen(LINKED, omitting=made_up(0.249, 0.249, np.zeros(ROWS)), cox=made_up(0.3, 0.3))
    assert (choice.method, choice.beats_ignoring_inputs) == ("flat", False)


def test_a_fold_without_a_carrier_of_the_only_marker_does_not_make_a_model_constant():
    marker = 1.0 * ((TIME < 20) & (LINKED.fold != 0))
    assert chosen(LINKED, cox=made_up(0.2, 0.2, marker)).method == "cox"
    choice = chosen(LINKED, cox=made_up(0.24, 0.24), omitting=made_up(0.2, 0.2, marker))
    assert choice.table.at["omitting", "verdict"] == "ignores_inputs"


@pytest.mark.parametrize(("winner", "own_score"), [("cox", False), ("worse", False), ("better", True)])
def test_the_notes_tell_a_rare_events_scores_apart_and_say_whose_they_are(winner, own_score):
    scores = {"flat": made_up(0.0024, 0.0024, np.zeros(ROWS)), "cox": made_up(0.0021, 0.002201)}
    choice, winners = choose(LINKED, (), scores, list(scores), "flat"), ["cox", "cox", "cox", winner]
    scores |= {"worse": made_up(0.0022, 0.002201), "better": made_up(0.0017, 0.002201)}
    nested = nested_scores(LINKED, scores, winners, "flat")
    text = " ".join(notes(choice, nested, winners, {}, Threat(eps=0.1), 31557601, "seconds"))
    assert "against 0.00240" in text and "above 0.00221." in text and "31557601 seconds" in text
    assert ("With cox in every fold, the Brier score is 0.00210." in text) == own_score


def test_each_fold_is_scored_by_its_own_winner():
    scores = {"flat": FLAT, "cox": made_up(0.21, 0.3, -TIME), "net": made_up(0.17, 0.5, TIME)}
    nested = nested_scores(LINKED, scores, ["cox", "cox", "cox", "net"], "flat")
    found = [nested[name] for name in ("clean_ibs", "gain", "certified_ibs", "clean_concordance")]
    assert found == pytest.approx([0.2, 0.05, 0.35, 0.75])


def test_the_report_opens_by_saying_that_no_model_is_of_use():
    advice = {"method": "flat", "beats_ignoring_inputs": False}
    advice["reason"] = reason(chosen(UNLINKED, cox=made_up(0.24, 0.24)))
    first, cause = answer(replace(made_up_run(datasets=["cohort"]), recommendation=advice))
    assert first == "No model beats ignoring the inputs."
    assert "no clear link" in cause


def test_folds_keep_patients_whole_and_share_out_the_events():
    folds = made_up_folds(TIME, np.arange(ROWS) // 2, TIME % 10 == 0)
    assert (folds.fold[::2] == folds.fold[1::2]).all()
    assert np.bincount(folds.fold, folds.cohort.outcomes.event).tolist() == [5] * 4
    with pytest.raises(InputError, match="2 of them with an event"):
        made_up_folds(TIME, event=TIME <= 2)
    with pytest.raises(InputError, match='"x" has too few values'):
        made_up_folds(np.where(LINKED.fold < 2, TIME, np.nan))


@pytest.mark.parametrize(
    ("scale", "unit", "expected"),
    [(0.4, "months", 36), (20, "days", 1826), (0.06, "years", 5), (20, None, 2000), (1e-3, "years", 0.1)],
)
def test_the_default_horizon_is_round_and_well_followed(scale, unit, expected):
    assert horizon(None, Outcomes(scale * TIME, TIME % 4 == 1), unit) == expected


def test_the_unit_is_known_only_while_the_times_are_the_files():
    assert time_unit(None, {"start": "seen", "end": "left"}) == "days"
    assert time_unit("cycles", {"time": "t"}) == "cycles"
    assert time_unit(None, {"time": "os_days"}, time_divisor=365.25) is None


def cohort(generator, kind, patients=200):
    """The arguments of `association`. One column is skewed and one is a rare level."""
    x = generator.normal(size=(patients, 6))
    x[:, 4], x[:, 5] = np.exp(2 * x[:, 4]), x[:, 5] > 1.7
    event = generator.exponential(size=patients) / np.exp(
        (kind == "signal") * (0.4 * x[:, 0] + 0.3 * x[:, 1])
    )
    follow_up = {"few events": 0.2, "censoring by x": 2 * np.exp(0.7 * x[:, 0])}.get(kind, 3)
    censoring = follow_up * generator.uniform(size=patients)
    time = np.minimum(event, censoring)
    rows = np.repeat(np.arange(patients), 3 if kind == "repeated rows" else 1)
    return x[rows], (np.ceil(2 * time) if kind == "ties" else time)[rows], (event <= censoring)[rows], rows


def found(kind, runs):
    generator = np.random.default_rng(0)
    share = np.mean([association(*cohort(generator, kind)) <= LEVEL for _ in range(runs)])
    print(f"{kind}: a link in {share:.1%} of {runs} cohorts")
    return share


@pytest.mark.parametrize("kind", ["plain", "few events", "censoring by x", "repeated rows", "ties"])
def test_noise_rarely_shows_a_link(kind):
    assert found(kind, 100) <= 0.05  # at a true 1%, six in 100 come once in 2,000 times


def test_many_patients_get_the_p_value_of_shuffles_even_in_a_sorted_table(monkeypatch):
    generator, rows = np.random.default_rng(0), 2000
    time, event = np.sort(generator.exponential(size=rows)), generator.random(rows) < 0.1
    tables = [generator.normal(size=(rows, 3)) + size * event[:, None] for size in (0, 0.05, 0.1, 0.5)]
    rotated = [association(x, time, event, np.arange(rows)) for x in tables]
    assert rotated[-1] == 1 / rows and association(np.ones((rows, 2)), time, event, np.arange(rows)) == 1
    monkeypatch.setattr(choice, "_PERMUTATIONS", rows)
    shuffled = [association(x, time, event, np.arange(rows)) for x in tables[:-1]]
    assert rotated[:-1] == pytest.approx(shuffled, abs=0.04)


def test_a_modest_signal_shows_a_link():
    assert found("signal", 50) >= 0.8
