"""What becomes of a job for each answer of a stand-in for squeue."""

from types import SimpleNamespace

import pytest
from cluster.executor import look, slurm_executor, submitted

from robustsurv.benchmark.engine.slurm import follow_through_squeue
from robustsurv.errors import RobustSurvError


@pytest.fixture
def squeue(tmp_path, monkeypatch):
    """Sets the script that stands in. In it, `row` prints a job's number, state, restarts and node."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    monkeypatch.delenv("SBATCH_CLUSTERS", raising=False)

    def answer(script):
        (tmp_path / "squeue").write_text(f'#!/bin/sh\nrow() {{ echo "$1|$2|${{3:-0}}|$4|"; }}\n{script}\n')
        (tmp_path / "squeue").chmod(0o755)

    return answer


@pytest.mark.parametrize(
    ("script", "receipt", "latency", "verdict"),
    [
        ("row 7 RUNNING", False, 0, "waiting"),
        ("row 7 PREEMPTED", False, 0, "waiting"),
        ("row 7 COMPLETED", False, 0, "success"),
        ("row 7 TIMEOUT", False, 60, "error"),
        ("row 8 RUNNING", True, 60, "success"),
        ("true", False, 0, "error"),
        ("true", False, 60, "waiting"),
        ("exit 1", False, 0, "waiting"),
        ('test -n "$SQUEUE_PARTITION" || row 7 PENDING', False, 0, "waiting"),
    ],
)
def test_every_job_is_awaited_or_reported(script, receipt, latency, verdict, squeue, tmp_path):
    squeue(script)
    if receipt:
        (tmp_path / "receipt").touch()
    executor = slurm_executor(latency=latency)
    counts = {"waiting": len(look(executor, [submitted("7", tmp_path)]))}
    counts |= {
        "success": executor.report_job_success.call_count,
        "error": executor.report_job_error.call_count,
    }
    assert counts == {"waiting": 0, "success": 0, "error": 0} | {verdict: 1}


@pytest.mark.parametrize("way", ["cluster", "clusters", "slurm_cluster", "SBATCH_CLUSTERS"])
def test_a_job_is_looked_for_on_its_own_cluster(way, squeue, tmp_path, monkeypatch):
    """Each cluster numbers its jobs by itself."""
    squeue('case "$*" in *--clusters=far) echo CLUSTER: far; row 7 RUNNING;; *) row 7 COMPLETED;; esac')
    near, far = submitted("7", tmp_path, cluster="near"), submitted("7", tmp_path, **{way: "far"})
    if way.isupper():
        monkeypatch.setenv(way, "far")
    executor = slurm_executor()
    assert look(executor, [near, far]) == [far]
    executor.report_job_success.assert_called_once_with(near)


def test_a_requeued_job_is_told_of_until_it_runs_again(squeue, tmp_path):
    executor, jobs, told = slurm_executor(), [submitted("7", tmp_path)], []
    for script in ("row 7 PENDING", "row 7 RUNNING 0 a", "row 7 PENDING 1", "exit 1", "row 7 RUNNING 1 b"):
        squeue(script)
        assert look(executor, jobs) == jobs
        told.append((executor.requeued, executor.next_seconds_between_status_checks))
    assert told == [([], 20), ([], 30), (["7"], 10), (["7"], 20), ([], 30)]
    executor.logger.info.assert_called_once_with("Slurm requeued job 7.")


@pytest.mark.parametrize(("state", "excluded"), [("NODE_FAIL", {"a"}), ("OUT_OF_MEMORY", set())])
def test_only_a_failed_node_is_excluded(state, excluded, squeue, tmp_path):
    squeue(f"row 7 {state} 0 a")
    executor = slurm_executor()
    assert look(executor, [submitted("7", tmp_path)]) == [] and executor._failed_nodes == excluded


@pytest.mark.parametrize("name", ["run_uuid", "_failed_nodes", "check_active_jobs"])
def test_a_plugin_that_lacks_a_name_is_refused(name):
    executor = slurm_executor()
    delattr(executor, name)
    with pytest.raises(RobustSurvError, match=f"has no {name} .*pip install .*executor-plugin-slurm"):
        follow_through_squeue(SimpleNamespace(_executor=executor), print)
