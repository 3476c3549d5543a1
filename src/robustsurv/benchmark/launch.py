"""Starting a job's script in a process of its own.

Importing torch and scikit-learn takes longer than most jobs. So a fork server imports them once,
and each job is a fork of it: still a fresh process, with its own memory, log and exit status.
"""

import json
import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import os
import runpy
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from importlib.machinery import ModuleSpec
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.keys import imported_libraries, planned_files
from robustsurv.benchmark.paths import SCRATCH, WORKFLOW

_FORKS = multiprocessing.get_context("forkserver")
_START = threading.Lock()
_RUNNING: set[BaseProcess] = set()
# A socket's path has at most 103 bytes on macOS, of which multiprocessing's own names take 32.
_LONGEST_TMPDIR = 71


def prepare(jobs: Collection[Job]) -> None:
    """Say which jobs may follow, before the first starts."""
    # One thread per job: the matrices are small, and the numbers must not depend on the core count.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    modules = {module for job in jobs for module in imported_libraries(job.code)}
    if "pandas" in modules:
        modules |= {"pyarrow.dataset", "pyarrow.parquet"}  # pandas loads them on first use
    _FORKS.set_forkserver_preload([*sorted(modules), __name__])
    _place_socket()
    # Otherwise each fork runs the script that started this process again, and imports all of Snakemake.
    main = sys.modules["__main__"]
    main.__spec__ = main.__spec__ or ModuleSpec("__main__", None)


def call(function: Callable[..., None], *arguments: Any) -> None:
    """Call a function in a fork, where the slow imports are already made, and raise what it raises."""
    with ProcessPoolExecutor(1, mp_context=_FORKS, initializer=_end_with_parent) as pool:
        pool.submit(function, *arguments).result()


def launch(job: Job, without: Collection[Job] = ()) -> bool:
    """Run a job, and say whether it succeeded.

    A summary can run `without` some failed jobs. It then gets no receipt, so the next run writes it again.
    """
    order = {
        "record": job.record,
        "roots": job.roots,
        "files": planned_files(job.code),
        "inputs": {role: str(source.output) for role, source in job.inputs.items() if source not in without},
        "given": {role: str(path) for role, path in job.given.items()},
        "output": str(job.output),
        "summary": job.destination is not None,
        "receipt": None if without else str(job.receipt),
    }
    order_file = job.log.with_suffix(".json")
    for folder in (job.log.parent, SCRATCH / "work"):
        folder.mkdir(parents=True, exist_ok=True)
    order_file.write_text(json.dumps(order))
    script = WORKFLOW / "workflow_scripts" / f"{job.rule}.py"
    process = _FORKS.Process(target=_run, args=(script, order_file, job.log))
    with _START:
        process.start()
    _RUNNING.add(process)
    multiprocessing.connection.wait([process.sentinel])
    _RUNNING.remove(process)
    with _START:  # starting a process also collects the others' exit statuses, which is not thread-safe
        process.join()
    if process.exitcode and process.exitcode < 0:
        guess = ", perhaps for lack of memory" if process.exitcode == -signal.SIGKILL else ""
        with job.log.open("a") as log:
            print(f"error: killed by signal {-process.exitcode}{guess}", file=log)
    return process.exitcode == 0


def stop_all() -> None:
    """End the running jobs now. Snakemake would wait for them."""
    for process in list(_RUNNING):
        process.terminate()


def _place_socket() -> None:
    """The fork server's socket goes to /tmp if TMPDIR is too long for it. Every other file stays there."""
    usual = tempfile.gettempdir()
    if len(os.fsencode(usual)) > _LONGEST_TMPDIR:
        tempfile.tempdir = "/tmp"
        multiprocessing.util.get_temp_dir()  # chosen once for the process
        tempfile.tempdir = usual


def _run(script: Path, order_file: Path, log: Path) -> None:
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    # Line by line, so that the cause of a failure is the log's last line.
    sys.stdout = sys.stderr
    _end_with_parent()
    sys.argv = [str(script), str(order_file)]
    print(f"python {script} {order_file}")
    runpy.run_path(str(script), run_name="__main__")


def _end_with_parent() -> None:
    """A killed run must leave no job behind to race the next run."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
