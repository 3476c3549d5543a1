"""Following jobs through ``squeue``, which forgets a job MinJobAge seconds after its end.

Snakemake's Slurm plugin takes a job that is not listed for one that is still to come, and waits for ever.
Here such a job has ended, and its receipt says how.
"""

import os
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from snakemake_executor_plugin_slurm import Executor

from robustsurv.benchmark.engine.internals import require

_FAILED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT"}
_LONGEST_PAUSE = 60


class _Listed(NamedTuple):
    """A line of ``squeue``. A job that it does not list has no state."""

    state: str = ""
    restarts: str = "0"
    node: str = ""

    @property
    def is_requeued(self) -> bool:
        return self.restarts != "0" and self.state not in ("RUNNING", "COMPLETING")


def follow_through_squeue(scheduler: Any, tell: Callable[[list[str]], None]) -> None:
    """The plugin has no setting for this. A profile that asks for ``sacct`` keeps the plugin's way.

    After each look at the queue, `tell` gets the numbers of the jobs that wait to start again.
    """
    require(scheduler, "_executor")
    executor = scheduler._executor
    if isinstance(executor, Executor) and executor.workflow.executor_settings.status_command == "squeue":
        require(executor, "check_active_jobs", "next_seconds_between_status_checks")
        require(executor, "run_uuid", "_failed_nodes")
        executor.check_active_jobs = partial(_check_active_jobs, executor, tell)


async def _check_active_jobs(
    executor: Any, tell: Callable[[list[str]], None], jobs: Sequence[Any]
) -> AsyncIterator[Any]:
    """Report each job that has ended to Snakemake, and yield the others."""
    queues = {cluster: _queue(executor.run_uuid, cluster) for cluster in set(map(_cluster, jobs))}
    waiting, news = [], not jobs
    for job in jobs:
        if (queue := queues[_cluster(job)]) is not None:
            listed = queue.get(job.external_jobid, _Listed())
            if _report_if_ended(executor, job, listed):
                news = True
                continue
            if listed.restarts != job.aux.get("listed", _Listed()).restarts and listed.state:
                executor.logger.info(f"Slurm requeued job {job.external_jobid}.")
                news = True
            job.aux["listed"] = listed
        waiting.append(job)
    tell([job.external_jobid for job in waiting if job.aux.get("listed", _Listed()).is_requeued])
    shortest = executor.workflow.executor_settings.init_seconds_before_status_checks
    longer = min(executor.next_seconds_between_status_checks + shortest, _LONGEST_PAUSE)
    executor.next_seconds_between_status_checks = shortest if news else max(shortest, longer)
    for job in waiting:
        yield job


def _cluster(job: Any) -> str | None:
    """Where ``sbatch`` was told to send it, if not to this machine's cluster."""
    asked = map(job.job.resources.get, ("cluster", "clusters", "slurm_cluster"))
    return next(filter(None, asked), os.environ.get("SBATCH_CLUSTERS"))


def _queue(name: str, cluster: str | None) -> dict[str, _Listed] | None:
    """By job number, or None if Slurm does not answer. Nothing may hide a job that still runs."""
    command = ["squeue", "--all", "--array", "--states=all", "--noheader", "--name", name]
    command += ["--Format=JobArrayID:|,State:|,RestartCnt:|,NodeList:|"]
    command += [f"--clusters={cluster}"] if cluster else []
    unfiltered = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        printed = subprocess.check_output(command, env=unfiltered, text=True, timeout=60)
    except subprocess.SubprocessError:
        return None
    rows = (line.split("|") for line in printed.splitlines() if "|" in line)  # others name a cluster
    return {number: _Listed(state, restarts, node) for number, state, restarts, node, _ in rows}


def _report_if_ended(executor: Any, job: Any, listed: _Listed) -> bool:
    """Whether the job has ended."""
    state, log = listed.state, job.aux["slurm_logfile"]
    if state == "COMPLETED" or (not state and all(map(os.path.exists, job.job.output))):
        executor.report_job_success(job)
        if not executor.workflow.executor_settings.keep_successful_logs:
            Path(log).unlink(missing_ok=True)
        return True
    if not state:  # its receipt may be slow to show on this machine
        since = job.aux.setdefault("absent_since", time.monotonic())
        if time.monotonic() - since < executor.workflow.execution_settings.latency_wait:
            return False
    elif state not in _FAILED:
        return False
    if state == "NODE_FAIL" and listed.node:
        executor._failed_nodes.add(listed.node)  # the plugin sends no further job there
    how = f"ended as {state}" if state else "left the queue without its result"
    message = f"Slurm job {job.external_jobid} {how}. "
    if job.job.is_group():  # Snakemake drops a group's message
        executor.logger.info(message)
    executor.report_job_error(job, msg=message, aux_logs=[str(log)])
    return True
