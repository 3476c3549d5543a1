"""Which interpreter `make` builds .venv with. The interpreters are stand-ins, so nothing is installed."""

import shutil

import pytest
from workflow.project import ROOT, Project

PYTHON = """#!/bin/sh
case "$1 $2" in
    "-m venv") mkdir -p .venv/bin && cp "{path}" .venv/bin/python && cp "{path}" .venv/bin/python3 ;;
    "-m pip") echo {name} >> installs; test {name} != unfit -a {name} != old ;;
    *) test {name} = old || echo "{path}" ;;
esac
"""


@pytest.fixture
def make(tmp_path):
    programs = tmp_path / "programs"
    programs.mkdir()
    for name in ("python3", "other", "unfit", "old"):
        (programs / name).write_text(PYTHON.format(name=name, path=programs / name))
        (programs / name).chmod(0o755)
    project = Project(tmp_path, programs)
    project.environment.pop("PYTHON", None)
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "requirements.lock").touch()

    def run(*arguments, status=0):
        """The interpreters that installed something."""
        (tmp_path / "installs").write_text("")
        run.said = project.run("make", ".venv/.installed", *arguments, status=status)
        return set((tmp_path / "installs").read_text().split())

    return run


@pytest.mark.parametrize(("first", "status"), [("old", 2), ("absent", 2), ("unfit", 2), ("other", 0)])
def test_the_python_that_is_named_replaces_a_wrong_one(make, first, status):
    make(f"PYTHON={first}", status=status)
    assert make("PYTHON=python3") == {"python3"}


def test_a_good_environment_stays(make):
    assert make("PYTHON=other") == {"other"}
    assert make("PYTHON=other") == make() == make("PYTHON=old", status=2) == set()
    assert "old is not Python 3.11 or later" in make.said
    assert make() == set()
