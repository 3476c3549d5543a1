"""Comparing runs that list different eps."""

import pytest
from summary.runs import made_up, noisy, written

from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import Snapshot
from robustsurv.cli import main

RUN = {"attacks": ["strongest", "certified", "fgsm"], "metrics": ["concordance"], "methods": ["cox"]}


def compared(shift, where, eps=(0.0, 0.5), **run):
    old = made_up(**RUN | run)
    new = made_up(lambda rows: noisy(rows) + shift * rows.eval(where), **RUN | run, eps=list(eps))
    found = compare(Snapshot("old", old, whole=True), Snapshot("new", new, whole=True))
    return found, " ".join(render(found).split())


@pytest.mark.parametrize("attack", ["strongest", "certified"])
def test_a_fall_that_the_list_can_cause_is_no_regression_and_no_pass(attack):
    where = f"attack == '{attack}' and eps > 0"
    found, text = compared(-0.0044, where)
    assert not found.regressed and found.inconclusive and not found.doubtful
    assert "the lists of eps differ" in text and "depend on which other eps are listed" in text
    assert "seeds are too few" not in text and "threat" not in text
    found, text = compared(-0.0044, where, eps=(0.0, 0.1, 0.3, 0.5))
    assert found.regressed and "other eps are listed" not in text


def test_the_gate_names_the_list_as_the_cause(tmp_path, capsys):
    found = compared(-0.0044, "eps > 0", attacks=["strongest"])[0]
    folders = [str(written(side.results, tmp_path / side.name)) for side in (found.old, found.new)]
    assert main(["diff", *folders, "--fail-on-regression"]) == 2
    assert "with the same eps" in " ".join(capsys.readouterr().err.split())


def test_a_rise_is_not_called_better():
    found, text = compared(0.02, "attack == 'strongest' and eps > 0")
    assert not found.inconclusive and "0 better. With the other list of eps, 1 changed." in text


def test_scores_that_do_not_depend_on_the_list_are_still_judged():
    assert compared(-0.02, "eps == 0")[0].regressed
    found, text = compared(-0.02, "eps > 0", attacks=["fgsm"])
    assert found.regressed and "other eps are listed" not in text
    assert compared(-0.02, "eps > 0", attacks=["mine"], per_attack={"mine": {"attack": "fgsm"}})[0].regressed
