from dataclasses import replace

import pytest
from summary.runs import made_up

from robustsurv.benchmark.diff.causes import Cause, changed_inputs
from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import Snapshot

RUN = made_up()


def with_parameters(**changes):
    return RUN.provenance | {"parameters": RUN.parameters | changes}


def what_changed(old, new, everything=False):
    sides = (Snapshot("run", replace(RUN, provenance=RUN.provenance | own), whole=True) for own in (old, new))
    return render(compare(*sides), everything=everything).partition("What changed")[2]


def test_a_new_key_that_says_nothing_is_no_change():
    later = with_parameters(training=RUN.parameters["training"] | {"new": None}, per_attack={}, extra=[])
    assert changed_inputs(RUN.provenance, later) == changed_inputs(later, RUN.provenance) == []


@pytest.mark.parametrize(("value", "text"), [(0, "0"), (False, "false"), ("x", "x")])
def test_a_new_key_with_a_value_is_one(value, text):
    later = with_parameters(per_attack={"mine": {"steps": value}})
    assert changed_inputs(RUN.provenance, later) == [
        Cause("parameter", "per_attack.mine.steps", "(none)", text)
    ]


def test_a_null_that_replaces_a_models_default_is_a_change():
    later = with_parameters(per_method={"rsf": {"options": {"max_depth": None}, "model": None}})
    assert [cause.name for cause in changed_inputs(RUN.provenance, later)] == [
        "per_method.rsf.options.max_depth"
    ]


def test_a_metric_that_changed_direction_is_named():
    flipped = RUN.provenance | {"metrics": {"nll": {"label": "", "higher_is_better": True}}}
    assert changed_inputs(RUN.provenance, flipped) == [
        Cause("metric", "nll.higher_is_better", "false", "true")
    ]


def test_only_libraries_of_both_runs_have_a_changed_version():
    old = {"libraries": {"PyYAML": "6", "scikit_learn": "1.6"}}
    new = {"libraries": {"pyyaml": "6", "scikit-learn": "1.7", "xgboost": "3"}}
    text = " ".join(what_changed(old, new).split())
    assert text.endswith("new library scikit-learn 1.6 1.7 Libraries newly recorded: xgboost 3.")


def test_many_moved_modules_do_not_bury_the_users_own():
    old = {f"robustsurv.part{i % 12}.old{i}": str(i) for i in range(150)}
    new = {f"robustsurv.part{i % 12}.new{i}": str(i if i < 100 else -i) for i in range(150)}
    sides = [
        {"code": code | {"mylab": mark, "robustsurv_lab.nets": mark, "robustsurv.threat": mark}}
        for code, mark in ((old, "a"), (new, "b"))
    ]
    text = what_changed(*sides)
    assert len(text.splitlines()) < 20
    assert text.index("Your code changed: mylab, robustsurv_lab.nets.") < text.index("Code changed: threat.")
    for expected in ("moved unchanged: 100 modules, in part0 (9)", "newly used: 50 modules", "--all"):
        assert expected in text
    whole = " ".join(what_changed(*sides, everything=True).split())
    assert "part3.old99 to part3.new99" in whole and "part5.new149" in whole and "--all" not in whole
