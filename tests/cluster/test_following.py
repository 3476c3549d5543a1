"""What becomes of a job for each answer of a stand-in for squeue."""

import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from robustsurv.benchmark.engine.slurm import check_active_jobs


@pytest.mark.parametrize(
    ("squeue", "receipt", "latency", "verdict"),
    [
        ("echo 7 RUNNING", False, 0, "waiting"),
        ("echo 7 PREEMPTED", False, 0, "waiting"),
        ("echo 7 COMPLETED", False, 0, "success"),
        ("echo 7 TIMEOUT", False, 60, "error"),
        ("echo 8 RUNNING", True, 60, "success"),
        ("true", False, 0, "error"),
        ("true", False, 60, "waiting"),
        ("exit 1", False, 0, "waiting"),
        ('test -n "$SQUEUE_PARTITION" || echo 7 PENDING', False, 0, "waiting"),
    ],
)
def test_every_job_is_awaited_or_reported(squeue, receipt, latency, verdict, tmp_path, monkeypatch):
    (tmp_path / "squeue").write_text(f"#!/bin/sh\n{squeue}\n")
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    if receipt:
        (tmp_path / "receipt").touch()
    executor = Mock(run_uuid="run", next_seconds_between_status_checks=10)
    executor.workflow.executor_settings.init_seconds_before_status_checks = 10
    executor.workflow.execution_settings.latency_wait = latency
    work = SimpleNamespace(output=[tmp_path / "receipt"], is_group=lambda: False)
    job = SimpleNamespace(external_jobid="7", job=work, aux={"slurm_logfile": tmp_path / "log"})

    async def check():
        return [waiting async for waiting in check_active_jobs(executor, [job])]

    counts = {"waiting": len(asyncio.run(check()))}
    counts |= {
        "success": executor.report_job_success.call_count,
        "error": executor.report_job_error.call_count,
    }
    assert counts == {"waiting": 0, "success": 0, "error": 0} | {verdict: 1}
