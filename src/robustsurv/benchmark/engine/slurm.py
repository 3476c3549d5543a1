"""Following jobs through ``squeue``, which forgets a job MinJobAge seconds after its end.

Snakemake's Slurm plugin takes a job that is not listed for one that is still to come, and waits for ever.
Here such a job has ended, and its receipt says how.
"""

import os
import subprocess
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from snakemake_executor_plugin_slurm import Executor

_FAILED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT"}
_LONGEST_PAUSE = 60


def follow_through_squeue() -> None:
    """The plugin has no setting for this. A profile that asks for ``sacct`` keeps the plugin's way."""
    through_sacct = Executor.check_active_jobs

    def check(executor: Any, jobs: Sequence[Any]) -> AsyncIterator[Any]:
        follow = check_active_jobs if executor.get_status_command() == "squeue" else through_sacct
        return follow(executor, jobs)

    Executor.check_active_jobs = check


async def check_active_jobs(executor: Any, jobs: Sequence[Any]) -> AsyncIterator[Any]:
    """Report each job that has ended to Snakemake, and yield the others."""
    states = _states(executor.run_uuid) if jobs else {}
    waiting = [job for job in jobs if states is None or not _settle(executor, job, states)]
    pause = executor.workflow.executor_settings.init_seconds_before_status_checks
    if jobs and len(waiting) == len(jobs):
        pause = max(pause, min(executor.next_seconds_between_status_checks + 10, _LONGEST_PAUSE))
    executor.next_seconds_between_status_checks = pause
    for job in waiting:
        yield job


def _states(name: str) -> dict[str, str] | None:
    """By job number, or None if Slurm does not answer. Nothing may hide a job that still runs."""
    command = ["squeue", "--all", "--array", "--states=all", "--noheader", "--format=%i %T", "--name", name]
    unfiltered = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        listed = subprocess.check_output(command, env=unfiltered, text=True, timeout=60)
    except subprocess.SubprocessError:
        return None
    return {number: state for number, _, state in (line.partition(" ") for line in listed.splitlines())}


def _settle(executor: Any, job: Any, states: dict[str, str]) -> bool:
    """Whether the job has ended."""
    state, log = states.get(job.external_jobid), job.aux["slurm_logfile"]
    if state == "COMPLETED" or (state is None and all(map(os.path.exists, job.job.output))):
        executor.report_job_success(job)
        if not executor.workflow.executor_settings.keep_successful_logs:
            Path(log).unlink(missing_ok=True)
        return True
    if state is None:  # its receipt may be slow to show on this machine
        since = job.aux.setdefault("absent_since", time.monotonic())
        if time.monotonic() - since < executor.workflow.execution_settings.latency_wait:
            return False
    elif state not in _FAILED:
        return False
    how = f"ended as {state}" if state else "left the queue without its result"
    message = f"Slurm job {job.external_jobid} {how}. "
    if job.job.is_group():  # Snakemake drops a group's message
        executor.logger.info(message)
    executor.report_job_error(job, msg=message, aux_logs=[str(log)])
    return True
