"""Starting a job's script in a process of its own.

Importing torch and scikit-learn takes longer than most jobs. So a fork server imports them once, with our
own modules, and each job is a fork of it: still a fresh process, with its own memory, log and exit status.
"""

import json
import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import os
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ProcessPoolExecutor
from importlib.machinery import ModuleSpec
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from robustsurv.benchmark.engine import execute
from robustsurv.benchmark.engine.execute import JobDescription
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.paths import PACKAGE, WORKFLOW
from robustsurv.benchmark.processes import end_with_parent

_FORKS = multiprocessing.get_context("forkserver")
_START = threading.Lock()
_RUNNING: set[BaseProcess] = set()
# A socket's path has at most 103 bytes on macOS, of which multiprocessing's own names take 32.
_LONGEST_TMPDIR = 71
# What pandas loads on its first use of a Parquet file. The fork server skips a module that is not there.
_PARQUET = {"pyarrow.dataset", "pyarrow.parquet", "pandas.core.arrays.arrow.extension_types"}
# In the fork server: when it went on to the modules that the jobs share, and which it had by then.
_PRELOADED_AT, _ENGINE = time.time(), frozenset(sys.modules)


def prepare(jobs: Collection[Job[Any]]) -> None:
    """Say which jobs may follow, before the first starts."""
    # One thread per job: the matrices are small, and the numbers must not depend on the core count.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    # glibc would hand each large array back to the system, and every page of the next would fault again.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TRIM_THRESHOLD_=str(2**28))
    modules = {module for job in jobs for module in job.code.preloaded}
    if "pandas" in modules:
        modules |= _PARQUET
    uses = Counter(name for job in jobs for name in _package_files(job))
    shared = (name for name, count in uses.items() if count > 1)
    _FORKS.set_forkserver_preload([f"{__package__}.fork_server", *sorted(modules), __name__, *shared])
    _place_socket()
    # Otherwise each fork runs the script that started this process again, and imports all of Snakemake.
    main = sys.modules["__main__"]
    main.__spec__ = main.__spec__ or ModuleSpec("__main__", None)


def check_options(jobs: Collection[Job[Any]]) -> None:
    """Let each job's script refuse its options, in a fork, where the slow imports are already made."""
    with ProcessPoolExecutor(1, mp_context=_FORKS, initializer=end_with_parent) as pool:
        pool.submit(_leaving_no_child, execute.check_options, [described(job) for job in jobs]).result()


def described(job: Job[Any], cores: int = 1) -> JobDescription:
    return JobDescription(
        script=WORKFLOW / "workflow_scripts" / f"{job.spec.dependencies.script}.py",
        spec=json.loads(job.spec.model_dump_json()),
        record=job.record,
        files={str(source.path): (name, source.checksum) for name, source in job.code.sources.items()},
        inputs={source.key: source.receipt for source in job.inputs},
        given=dict(job.given),
        project=job.project if job.has_plugins else None,
        folder=job.folder,
        receipt=job.receipt,
        cores=cores,
    )


def launch(job: Job[Any], cores: int = 1) -> bool:
    """Run a job, and say whether it succeeded."""
    description_file = job.log.with_suffix(".json")
    description_file.parent.mkdir(parents=True, exist_ok=True)
    description_file.write_text(described(job, cores).model_dump_json(), encoding="utf-8")
    process = _FORKS.Process(target=_run, args=(description_file, job.log, _package_files(job)))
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


def _package_files(job: Job[Any]) -> dict[str, Path]:
    """The modules of this package that the job's key covers."""
    return {
        name: each.path for name, each in job.code.sources.items() if name.partition(".")[0] == PACKAGE.name
    }


def _forget_other_code(covered: Mapping[str, Path]) -> None:
    """Unload what was preloaded for other jobs, so that the guard sees if this one imports it.

    After an edit, the files no longer show which text was preloaded, so all of it goes.
    """
    edited = any(not path.exists() or path.stat().st_mtime >= _PRELOADED_AT for path in covered.values())
    for name in sorted(sys.modules.keys() - _ENGINE, reverse=True):
        if name.startswith(f"{PACKAGE.name}.") and (edited or name not in covered):
            package, _, attribute = name.rpartition(".")
            if package in sys.modules:  # its own import may have failed
                vars(sys.modules[package]).pop(attribute, None)
            del sys.modules[name]


def _run(description_file: Path, log: Path, covered: Mapping[str, Path]) -> None:
    _forget_other_code(covered)
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    # Line by line, so that the cause of a failure is the log's last line.
    sys.stdout = sys.stderr
    end_with_parent()
    print(shlex.join(["python", "-P", "-m", execute.__name__, str(description_file)]))
    _leaving_no_child(execute.main, description_file)


def _leaving_no_child(function: Callable[[Any], None], argument: Any) -> None:
    """A fork waits for its children, and the workers that a plug-in starts with joblib idle for minutes."""
    try:
        function(argument)
    finally:
        for child in multiprocessing.active_children():
            child.terminate()
