"""Of the modules that the fork server has loaded, a job keeps only those that its key describes."""

import sys
from types import ModuleType

import pytest

import robustsurv
from robustsurv.benchmark.engine import launch


@pytest.mark.parametrize(("edited", "kept"), [(False, {"covered"}), (True, set())])
def test_code_outside_the_key_is_unloaded_and_after_an_edit_all_of_it(tmp_path, monkeypatch, edited, kept):
    (file := tmp_path / "covered.py").touch()
    monkeypatch.setattr(launch, "_ENGINE", frozenset(sys.modules))
    monkeypatch.setattr(launch, "_PRELOADED_AT", file.stat().st_mtime + (-1 if edited else 1))
    for name in ("covered", "other"):
        monkeypatch.setitem(sys.modules, f"robustsurv.{name}", ModuleType(name))
        monkeypatch.setitem(vars(robustsurv), name, sys.modules[f"robustsurv.{name}"])
    launch._forget_other_code({"robustsurv.covered": file})
    assert {name for name in ("covered", "other") if f"robustsurv.{name}" in sys.modules} == kept
    assert vars(robustsurv).keys() & {"covered", "other"} == kept
