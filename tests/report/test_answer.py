from dataclasses import replace

import numpy as np
import pytest
from report.examples import BRACKETED, falling, made_up_run
from summary.runs import made_up

from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.standings import standings
from robustsurv.benchmark.summary.threats import allowed_error
from robustsurv.pages.palette import looks
from robustsurv.registry import METHODS
from robustsurv.report.answer import answer, lead_sentence, max_hazard_check
from robustsurv.report.differences import Ranking, rank_and_test
from robustsurv.report.sweeps import ScoreAxis
from robustsurv.report.wording import file_stem

WITH_CONSTANT = ["baseline", "sawar", "cox", "kaplan_meier"]
THREAT = made_up().parameters["threat"]


def test_it_names_the_leader_and_brackets_its_worst_case():
    first, second, third, _ = answer(made_up_run(methods=WITH_CONSTANT))
    assert "sawar has the best certified concordance averaged over eps from 0 to 0.5: 0.625" in first
    assert "every number may be wrong by 0.5 standard deviations and categories stay as recorded" in second
    assert "sawar is 0.700 with the inputs as recorded, and between 0.550 and 0.600" in second
    assert "baseline is 0.700 with the inputs as recorded, and between 0.100 and 0.300" in second
    assert "up to 0.5 standard deviations, the largest error tried" in third


def test_it_gives_wins_and_gaps_on_both_boards_and_sawar_never_comes_without_its_tuned_form():
    methods = ["baseline", "sawar", "sawar_tuned", "cox"]
    *_, certified, faulty = answer(made_up_run(methods=methods, faults=["site_bias", "normal_noise"]))
    gap = "wins on 3 of 3 datasets, with a mean gap of +0.1500 (+0.1500 to +0.1500)."
    assert certified == f"Against sawar_tuned, sawar {gap} Against cox, it {gap}"
    assert faulty.startswith(
        "On faulty records, baseline has the best concordance averaged over 2 faults: 0.690."
    )
    assert "Against sawar, it wins" in faulty and "Against sawar_tuned, " in faulty


def test_a_dataset_that_gives_most_of_the_lead_is_named():
    def values(rows):
        return 0.6 + (rows["method"] == "sawar") * rows["dataset"].map({"a": 0.03, "b": 0.08, "c": -0.01})

    text = " ".join(answer(made_up_run(values, methods=["sawar", "cox"])))
    assert "Against cox, sawar wins on 2 of 3 datasets and loses on 1" in text
    assert "80% of its lead over cox comes from b, and the median gap is +0.0300." in text


def test_it_says_first_when_no_model_beats_ignoring_the_inputs():
    first, _, third, _ = answer(made_up_run(methods=["baseline", "cox", "kaplan_meier"]))
    assert first.startswith("No model has a better certified concordance averaged over eps from 0 to 0.5")
    assert "than one that ignores the inputs (0.500). Of the others, cox does best, with 0.475" in first
    assert "up to 0.3 standard deviations, but not at 0.5" in third


@pytest.mark.parametrize("constant", [["kaplan_meier"], []])
def test_a_defence_that_left_a_constant_is_not_praised(constant):
    def values(rows):
        return falling(rows).mask(rows["method"] == "cox_categories", 0.5)

    run = made_up_run(values, methods=["cox_categories", "cox", *constant])
    assert "ignores the inputs (0.500). Of the others, cox does best, with 0.475" in answer(run)[0]
    (note,) = standings(run, "concordance").notes
    assert note.endswith("with concordance 0.5 throughout: cox_categories.")


def test_ignoring_the_inputs_is_said_to_lead_only_where_it_does():
    run = made_up_run(methods=WITH_CONSTANT, eps=[0, 0.5, 1], training={"eps": 1})
    first, _, third, _ = answer(run)
    assert first.startswith("sawar has the best") and "0.550" in first
    assert "The best certified score at eps 1 is 0.500, by kaplan_meier." in third
    board = standings(run, "concordance", Setting("certified", 1))
    assert lead_sentence(run, board).startswith("kaplan_meier leads, though it ignores the inputs.")


def test_the_words_follow_the_threat_and_random_is_no_end_of_the_bracket():
    def values(rows):
        return falling(rows.replace({"attack": {"random": "fgsm"}}))

    ball = THREAT | {"category_changes": None}
    _, second, *_ = answer(made_up_run(values, attacks=["random", *BRACKETED], threat=ball))
    assert "even the 0/1 columns of categories" in second and "stay as recorded" not in second
    assert "0.650 under random errors, and between 0.550 and 0.600 in the true worst case" in second
    for eps in ([0, 0.5], [0.5]):
        text = " ".join(answer(made_up_run(values, attacks=["random"], eps=eps, methods=WITH_CONSTANT)))
        assert "under random errors" in text and "attack" not in text and "worst" not in text


def test_lower_is_better_for_the_likelihood():
    first, second, *_ = answer(made_up_run(metrics=["nll"]))
    assert "sawar has the best certified negative log-likelihood" in first
    assert "between 163.9 and 178.6" in second


def test_without_the_bracket_it_claims_no_worst_case():
    text = " ".join(answer(made_up_run(attacks=["fgsm", "max_hazard"])))
    assert "0.650 under the fgsm attack" in text
    assert "worst case" not in text


@pytest.mark.parametrize("eps", [[0.0], [0.3], [0.0, 2.0]])
@pytest.mark.parametrize("methods", [["kaplan_meier"], ["cox"], WITH_CONSTANT])
@pytest.mark.parametrize(("attack", "metric"), [("certified", "nll"), ("fgsm", "tied_pairs")])
def test_any_subset_has_an_answer(eps, methods, attack, metric):
    text = " ".join(answer(made_up_run(eps=eps, methods=methods, attacks=[attack], metrics=[metric])))
    assert any(method in text for method in methods)
    assert "nan" not in text.split()


def test_a_cohort_is_told_what_to_use_and_how_far_it_moves(description):
    run = made_up_run(datasets=["cohort"], methods=WITH_CONSTANT)
    advice = {"method": "cox", "reason": "It did best on the validation rows.", "notes": []}
    run = replace(run, descriptions={("cohort", "cox"): description}, recommendation=advice)
    use, reason, source, movement, scores = answer(run)
    assert (use, reason) == ("Use cox.", advice["reason"])
    assert f"{100 * description['bands'][1]['width']:.1f} percentage points wide" in movement
    assert f"Errors in {max(description['columns'], key=description['columns'].get)} matter most" in movement
    assert "between 0.250 and 0.400" in scores and "ahead" not in scores
    assert "test rows. The choice rests on other scores." in source


def test_tolerances_are_worded_in_their_own_units():
    run = made_up_run(threat=THREAT | {"tolerance": {"age": 1, "creatinine": "10%"}})
    assert allowed_error(run, 1).endswith("by the stated tolerances (age ±1 and creatinine ±10%)")
    assert allowed_error(run, 0.5).endswith("0.5 times the stated tolerances (age ±0.5 and creatinine ±5%)")


def test_max_hazard_is_said_to_mislead_only_where_it_does():
    assert "in 9 of 9 pairs of dataset and method, by a median of 0.300" in max_hazard_check(made_up_run())
    harsh = made_up_run(lambda rows: falling(rows.replace({"attack": {"max_hazard": "certified"}})))
    assert harsh.attacks[-1] == BRACKETED[1]
    assert max_hazard_check(harsh) == ""


def test_bars_join_the_longest_runs_that_do_not_differ():
    ranks = {"a": 1.0, "b": 2.0, "c": 3.0, "d": 4.0, "e": 7.0}
    different = {frozenset((x, y)) for x in ranks for y in ranks if ranks[y] - ranks[x] > 2.5}
    assert Ranking(ranks, different, "").groups() == [["a", "b", "c"], ["b", "c", "d"]]


def test_across_datasets_the_critical_difference_decides():
    # For 3 methods and 10 datasets it is 2.343 * sqrt(12 / 60) = 1.05 (Demsar, 2006).
    comparison = rank_and_test(
        made_up_run(datasets=list("abcdefghij")), Setting("strongest", 0.5), "concordance"
    )
    assert comparison.test.endswith("critical difference 1.05")
    assert comparison.groups() == [["sawar", "cox"], ["cox", "baseline"]]


@pytest.mark.parametrize(("seeds", "groups"), [(5, []), (1, [["sawar", "cox", "baseline"]])])
def test_on_one_dataset_the_seeds_decide(seeds, groups):
    run = made_up_run(datasets=["cohort"], seeds=seeds)
    assert rank_and_test(run, Setting("strongest", 0.5), "concordance").groups() == groups


def test_a_huge_likelihood_leaves_the_chart_instead_of_flattening_it():
    values = np.array([100, 300, 1e30, np.inf, np.nan])
    scale = ScoreAxis.of(values, usual=values[:1])
    drawn = scale.drawable(values)
    assert (scale.log, scale.cut) == (True, True)
    assert scale.low < drawn[0] < drawn[1] < scale.high < drawn[2] <= drawn[3] < 1e8
    assert np.isnan(drawn[4])


def test_no_two_built_in_methods_look_alike():
    assert len({look.colour for look in looks(list(METHODS)).values()}) == len(METHODS)


def test_a_methods_look_does_not_depend_on_the_others():
    many = looks(["mine", *WITH_CONSTANT, "yours"])
    assert many["cox"] == looks(["cox"])["cox"]
    assert len({look.colour for look in many.values()}) == len(many)


def test_file_names_are_harmless_and_distinct():
    stems = [file_stem(name) for name in ("zinc", "..", "a/b", "a b", "a_b", "", "x" * 300)]
    assert stems[0] == "zinc"
    assert len(set(stems)) == len(stems)
    assert all(0 < len(stem) < 100 and not {".", "/", " "} & set(stem) for stem in stems)
