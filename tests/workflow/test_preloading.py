"""Of the modules that the fork server has loaded, a job keeps only those that its key describes."""

import os
import subprocess
import sys
from importlib.metadata import version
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


UPGRADE = """
import os
from pathlib import Path
from robustsurv.benchmark.engine import fork_server
from robustsurv.benchmark.keys import library_version

def ask_in_a_fork():
    if not os.fork():
        print(library_version.cache_info().currsize > 0, library_version("numpy"), flush=True)
        os._exit(0)
    os.wait()

ask_in_a_fork()
Path("numpy-99.dist-info").mkdir()
Path("numpy-99.dist-info/METADATA").write_text("Name: numpy\\nVersion: 99")
ask_in_a_fork()
"""


def test_a_job_sees_a_library_that_was_installed_after_the_server_started(tmp_path):
    os.utime(tmp_path, (0, 0))
    printed = subprocess.check_output([sys.executable, "-c", UPGRADE], cwd=tmp_path, text=True)
    assert printed.split() == ["True", version("numpy"), "False", "99"]
