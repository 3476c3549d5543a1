"""A stand-in for the Slurm plugin's executor, which records what is reported to Snakemake."""

import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

from snakemake_executor_plugin_slurm import Executor

from robustsurv.benchmark.engine.slurm import follow_through_squeue


def slurm_executor(name="run", latency=0):
    """It follows the jobs of this `name`. Its `requeued` are those that it last told of."""
    executor = Mock(Executor, workflow=Mock(), logger=Mock(), run_uuid=name, _failed_nodes=set())
    executor.next_seconds_between_status_checks = 10
    settings = SimpleNamespace(init_seconds_before_status_checks=10, keep_successful_logs=False)
    executor.workflow.executor_settings, settings.status_command = settings, "squeue"
    executor.workflow.execution_settings.latency_wait = latency
    follow_through_squeue(Mock(_executor=executor), lambda numbers: setattr(executor, "requeued", numbers))
    return executor


def submitted(number, folder, **resources):
    work = SimpleNamespace(output=[folder / "receipt"], is_group=lambda: False, resources=resources)
    return SimpleNamespace(external_jobid=number, job=work, aux={"slurm_logfile": folder / "log"})


def look(executor, jobs):
    """Those of the jobs that are still awaited after one look at the queue."""

    async def check():
        return [job async for job in executor.check_active_jobs(jobs)]

    return asyncio.run(check())
