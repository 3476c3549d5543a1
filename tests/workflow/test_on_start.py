"""A caller hears of a run only when it can no longer be refused."""

from pathlib import Path

import pytest
from workflow.project import TINY

from robustsurv.benchmark.engine.store import locked
from robustsurv.benchmark.engine.workflow import run_workflow
from robustsurv.errors import RobustSurvError

SMALLEST = TINY | {"datasets": ["stagec"], "methods": ["kaplan_meier"], "seeds": 1}


def run(folder, on_start, parameters=SMALLEST, **options):
    return run_workflow(parameters, folder, Path("results"), goal="models", on_start=on_start, **options)


def test_it_is_called_once_under_the_lock_and_before_any_job(tmp_path):
    receipts = []

    def on_start():
        receipts.append(len(list(tmp_path.rglob("receipt.json"))))
        with pytest.raises(RobustSurvError, match="another run"), locked(tmp_path):
            pass

    assert [run(tmp_path, on_start), run(tmp_path, on_start)] == [0, 0]
    assert receipts == [0, 3]


def test_it_is_not_called_for_a_dry_or_refused_run(tmp_path):
    assert run(tmp_path, pytest.fail, dry_run=True) == 0
    cuda = SMALLEST | {"methods": ["baseline"], "per_method": {"baseline": {"options": {"device": "cuda"}}}}
    assert run(tmp_path, pytest.fail, cuda, profile="slurm-cpu") == 2
    with locked(tmp_path), pytest.raises(RobustSurvError, match="another run"):
        run(tmp_path, pytest.fail)


def test_its_error_ends_the_run_before_any_job(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, lambda: 1 / 0)
    assert not list(tmp_path.rglob("receipt.json"))
