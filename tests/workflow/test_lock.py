"""Holding a folder on a file system whose locks work, are missing, or fail."""

import errno
import fcntl
import os
import re
import socket
import subprocess
import sys

import pytest

from robustsurv.benchmark.engine.store import locked
from robustsurv.errors import RobustSurvError

WITHOUT_FLOCK = """
import errno, fcntl
def flock(*_):
    raise OSError(errno.ENOSYS, "")
fcntl.flock = flock

from pathlib import Path
from robustsurv.benchmark.engine.session import RunRequest, Session
from robustsurv.benchmark.parameters import read_parameters
session = Session(RunRequest.of(read_parameters(Path(), "quick"), Path("results")))
print(Path(".snakemake/robustsurv/lock").read_text())
session.kept = session  # as Snakemake's globals keep it to the end
"""


def fail_with(number, monkeypatch):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_nobody_is_told_to_delete_a_lock_that_is_surely_held(tmp_path):
    with locked(tmp_path), pytest.raises(RobustSurvError, match=r"another run .* --dir\.$"), locked(tmp_path):
        pass


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_without_flock_only_a_killed_run_leaves_its_lock_and_the_file_is_named(tmp_path, monkeypatch):
    holder = subprocess.check_output([sys.executable, "-c", WITHOUT_FLOCK], cwd=tmp_path, text=True)
    file = tmp_path.resolve() / ".snakemake/robustsurv/lock"
    assert socket.gethostname() in holder and not file.exists()

    fail_with(errno.ENOSYS, monkeypatch)
    file.write_text(holder[:-1].replace(socket.gethostname(), "another-login-node"))
    with pytest.raises(RobustSurvError, match=re.escape(f"delete {file}.")), locked(tmp_path):
        pass
    file.write_text(holder[:-1])  # this machine can tell that it is gone
    with locked(tmp_path):
        assert str(os.getpid()) in file.read_text()


def test_a_file_system_that_refuses_locks_is_named(tmp_path, monkeypatch):
    fail_with(errno.ENOLCK, monkeypatch)
    with (
        pytest.raises(RobustSurvError, match=r"lock cannot be locked .* another file system"),
        locked(tmp_path),
    ):
        pass
