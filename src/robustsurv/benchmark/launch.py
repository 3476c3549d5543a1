"""Starting a job's script in a process of its own.

Importing torch and scikit-learn takes longer than most jobs. So a fork server imports them once,
and each job is a fork of it: still a fresh process, with its own memory, log and exit status.
"""

import json
import multiprocessing
import multiprocessing.connection
import os
import runpy
import sys
import threading
from collections.abc import Collection
from pathlib import Path

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.paths import SCRATCH, WORKFLOW

_PRELOADED = {
    "pandas": ["pandas", "pyarrow.parquet"],
    "scikit-learn": ["sklearn.base"],
    "torch": ["torch", "scipy.optimize"],
}
_START = threading.Lock()


def prepare(jobs: Collection[Job]) -> None:
    """Say which jobs may follow, before the first starts."""
    # One thread per job: the matrices are small, and the numbers must not depend on the core count.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    libraries = {library for job in jobs for library in job.code.libraries}
    modules = [module for library in _PRELOADED.keys() & libraries for module in _PRELOADED[library]]
    multiprocessing.set_forkserver_preload(sorted(modules))


def launch(job: Job, without: Collection[Job] = ()) -> bool:
    """Run a job, and say whether it succeeded. A summary can run `without` some failed inputs."""
    order = {
        "record": job.record,
        "roots": job.roots,
        "inputs": {role: str(source.output) for role, source in job.inputs.items() if source not in without},
        "output": str(job.output),
        "receipt": str(job.receipt),
    }
    order_file = job.log.with_suffix(".json")
    for folder in (job.log.parent, SCRATCH / "work"):
        folder.mkdir(parents=True, exist_ok=True)
    order_file.write_text(json.dumps(order))
    script = WORKFLOW / "workflow_scripts" / f"{job.rule}.py"
    process = multiprocessing.get_context("forkserver").Process(
        target=_run, args=(script, order_file, job.log)
    )
    with _START:
        process.start()
    multiprocessing.connection.wait([process.sentinel])
    with _START:  # starting a process also collects the others' exit statuses, which is not thread-safe
        process.join()
    if process.exitcode and process.exitcode < 0:
        with job.log.open("a") as log:
            print(f"error: killed by signal {-process.exitcode}, perhaps for lack of memory", file=log)
    return process.exitcode == 0


def _run(script: Path, order_file: Path, log: Path) -> None:
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.argv = [str(script), str(order_file)]
    print(f"python {script} {order_file}", flush=True)
    runpy.run_path(str(script), run_name="__main__")


def _end_with_parent() -> None:
    """A killed run must leave no job behind to race the next run."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
