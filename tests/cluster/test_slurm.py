"""Both profiles against the real Slurm that run.sh starts."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from cluster.executor import look, slurm_executor, submitted
from ruamel.yaml import YAML

from robustsurv.benchmark.parameters import read_parameters
from robustsurv.benchmark.paths import WORKFLOW

pytestmark = [
    pytest.mark.cluster,
    # Never submit to, or cancel on, a cluster that this machine happens to belong to.
    pytest.mark.skipif("ROBUSTSURV_TEST_SLURM" not in os.environ, reason="run `make test-cluster`"),
]

TINY = ["datasets=[stagec]", "methods=[baseline,cox]", "seeds=2", "eps=[0,0.5]", "report=false"]
FAILING = """
class Broken:
    def fit(self, X, y):
        raise ArithmeticError("on purpose")
    def predict(self, X):
        return X[:, 0]
"""
ON_A_GPU = "per_method.baseline.options.device=cuda"
ROBUSTSURV = [sys.executable, "-m", "robustsurv"]


@dataclass
class Run:
    """A command that was started in the background, so that the runs wait for Slurm side by side."""

    process: subprocess.Popen
    folder: Path
    log: Path

    def finish(self, status=0):
        """What it printed, once it has ended with the `status`."""
        assert self.process.wait(timeout=1800) == status, self.log.read_text()
        return self.log.read_text()

    def until(self, condition):
        """What `condition` gives, once that is true. The run must last until then."""
        deadline = time.monotonic() + 1800
        while not (found := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.2)
        return found

    def stored(self, pattern):
        """The bytes of these files of a run that succeeded."""
        self.finish()
        return {path.relative_to(self.folder): path.read_bytes() for path in self.folder.glob(pattern)}

    def metrics(self):
        self.finish()
        return pd.read_parquet(self.folder / "results/metrics.parquet")

    def jobs(self):
        """Slurm's record of the jobs that came from this folder, oldest first."""
        found = []
        for line in slurm("scontrol", "--oneliner", "show", "jobs").splitlines():
            job = dict(re.findall(r"([\w/:]+)=(.*?)(?= +[\w/:]+=| *$)", line))
            if job.get("WorkDir") == str(self.folder):
                # A group is named after its rules.
                found.append(job | {"rules": " ".join(re.findall("sweep|train", job["Comment"]))})
        return sorted(found, key=lambda job: int(job["JobId"]))


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def project(folder, site=None, settings=()):
    (folder / "profiles").mkdir(parents=True)
    parameters = read_parameters(folder, settings=[*TINY, "training.epochs=12", *settings])
    YAML().dump(parameters, folder / "params.yaml")
    if site:
        YAML().dump(site, folder / "profiles/cluster.yaml")
    return folder


def versioned(folder):
    """Adds git, DVC and dvc.yaml, less the report that the tiny configuration does not write."""
    subprocess.run([*ROBUSTSURV, "init", folder], check=True)
    lines = (folder / "dvc.yaml").read_text().splitlines(keepends=True)
    (folder / "dvc.yaml").write_text("".join(x for x in lines if not re.search("report.html|figures", x)))
    return folder


def attentive(folder):
    """Adds a slurm-gpu profile that looks at the queue every second, and expects files at once."""
    profile = shutil.copytree(WORKFLOW / "profiles/slurm-gpu", folder / "profiles/slurm-gpu") / "config.yaml"
    changes = {"slurm-init-seconds-before-status-checks": 1, "latency-wait": 0}
    YAML().dump(YAML().load(profile) | changes, profile)
    return folder


def start(command, cwd, folder=None, **environment):
    log = cwd / "printed.txt"
    with log.open("w") as file:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PATH": path} | environment
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=file, stderr=subprocess.STDOUT)
    return Run(process, folder or cwd, log)


def cancel_first_training(run):
    (job,) = run.until(lambda: [job for job in run.jobs() if job["JobState"] == "RUNNING"])
    slurm("scancel", job["JobId"])


def kill_node3(run):
    """Once the run's job there is partly done. A second job, which Slurm may not requeue, dies with it."""
    options = ["--partition=fragile", "--nodelist=node3", "--mem=1", "--output=/dev/null"]
    slurm("sbatch", "--job-name=bystander", "--no-requeue", *options, "--wrap=sleep 7200")
    run.until(lambda: slurm("squeue", "--noheader", "--name=bystander", "--states=RUNNING"))
    run.until(lambda: any(run.folder.glob("results/store/train/*/*/*/receipt.json")))
    os.kill(int(Path("/run/slurm/node3.pid").read_text()), signal.SIGKILL)
    # Slurm holds a requeued job for two minutes. That is ample time to say so, and the test cuts it short.
    run.until(lambda: "waiting for requeued" in run.log.read_text())
    slurm("scontrol", "update", f"JobId={run.jobs()[0]['JobId']}", "StartTime=now")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """slurm-cpu goes through DVC and has a job cancelled.

    slurm-gpu writes outside its project, and loses a node.
    """
    root = tmp_path_factory.mktemp("slurm").resolve()
    site = {"account": "0123", "cpu_partition": "compute", "gpu_partition": "accelerated"}
    benchmark, out = [*ROBUSTSURV, "benchmark"], root / "costs in $HOME"
    cuda = ["--profile", "slurm-gpu", "--dir", ".", "--set", ON_A_GPU, "methods=[baseline]"]
    broken = ["--profile", "slurm-cpu", "--dir", "out", "--set", "methods=[cox,broken,kaplan_meier]"]
    broken += ["per_method.broken.model=lab:Broken", "report=true"]
    (project(root / "failing") / "lab.py").write_text(FAILING)
    fragile = attentive(project(root / "gpu", site | {"cpu_partition": "fragile"}))
    started = {
        "slurm-gpu": start([*benchmark, "--profile", "slurm-gpu", "--dir", out], fragile, out),
        "cuda": start([*benchmark, *cuda], project(root / "cuda", site)),
        "failing": start([*benchmark, *broken], root / "failing", root / "failing/out"),
    }
    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_node3, started["slurm-gpu"])
        study = versioned(project(root / "my study", site))
        started["slurm-cpu"] = start(["dvc", "repro"], study, SNAKEMAKE_PROFILE="slurm-cpu")
        cancel_first_training(started["slurm-cpu"])
        started["local"] = start([*benchmark, "--cores", "1"], project(root / "local"))
        killing.result()
    return started


def test_each_node_has_its_own_temporary_folder(tmp_path):
    script = 'touch "$TMPDIR/from-$(hostname)" "$0/from-$(hostname)"; cd "$TMPDIR"; echo from-*'
    printed = slurm("srun", "--nodes=2", "--mem=1", "sh", "-c", script, tmp_path)
    shared = sorted(path.name for path in tmp_path.iterdir())
    assert sorted(printed.splitlines()) == shared == ["from-node1", "from-node2"]
    assert not any(Path(os.environ["TMPDIR"]).glob("from-*"))


@pytest.mark.parametrize("profile", ["slurm-cpu", "slurm-gpu"])
def test_same_bytes_as_a_local_run(runs, profile):
    local, receipts = runs["local"], "*/store/**/receipt.json"  # each has its job's checksums
    assert local.metrics()["value"].notna().sum() >= 40 and len(local.stored(receipts)) == 9
    for pattern in ("results/metrics.parquet", receipts):
        assert runs[profile].stored(pattern) == local.stored(pattern)


def test_a_run_that_loses_a_node_says_that_it_waits_for_the_requeued_job(runs):
    run = runs["slurm-gpu"]
    progress = [line for line in run.finish().splitlines() if " jobs done " in line]
    (job,) = run.jobs()
    assert (job["JobState"], job["Restarts"]) == ("COMPLETED", "1") and job["NodeList"] in ("node1", "node2")
    waiting = [line for line in progress if line.endswith(f"waiting for requeued Slurm job {job['JobId']}")]
    assert waiting and not any("left" in line for line in waiting) and progress[-1] not in waiting
    assert (run.folder / "logs/snakemake.log").read_text().count(f"Slurm requeued job {job['JobId']}.") == 1


def test_a_job_that_fails_with_its_node_is_not_sent_there_again(runs, tmp_path):
    number = slurm("squeue", "--noheader", "--name=bystander", "--states=all", "--format=%i").strip()
    executor = slurm_executor("bystander")
    assert look(executor, [submitted(number, tmp_path)]) == []
    assert executor.report_job_error.call_count == 1 and executor._failed_nodes == {"node3"}


def test_a_cancelled_job_is_retried_with_more_memory_and_time(runs):
    runs["slurm-cpu"].finish()
    first, second = runs["slurm-cpu"].jobs()
    assert (first["JobState"], second["JobState"]) == ("CANCELLED", "COMPLETED")
    assert int(second["MinMemoryNode"].removesuffix("M")) == 2 * int(first["MinMemoryNode"].removesuffix("M"))
    assert pd.Timedelta(second["TimeLimit"]) == 2 * pd.Timedelta(first["TimeLimit"])


def test_a_datasets_short_jobs_are_one_slurm_job_on_one_core(runs):
    runs["slurm-cpu"].finish()
    # Downloading, splitting and the tables stay out of the queue.
    (job,) = (job for job in runs["slurm-cpu"].jobs() if job["JobState"] == "COMPLETED")
    assert (job["rules"], job["Partition"], job["Account"], job["NumCPUs"]) == (
        "sweep train",
        "compute",
        "0123",
        "1",
    )


def test_jobs_that_hold_no_gpu_stay_off_the_gpu_partition(runs):
    runs["slurm-gpu"].finish()
    assert sorted((job["rules"], job["Partition"]) for job in runs["slurm-gpu"].jobs()) == [
        ("sweep train", "fragile")
    ]


def test_a_failing_plugin_costs_the_others_of_its_group_nothing(runs):
    run = runs["failing"]
    printed = run.finish(status=1)
    assert "1 job failed, and 3 more could not run:\n  train stagec/broken/0-1: " in printed, printed
    assert "on purpose" in printed and {job["rules"] for job in run.jobs()} == {"sweep train"}
    # In whichever order they ran, every attempt finished the other two methods.
    attempts = [log.read_text() for log in run.folder.glob("logs/slurm/**/*.log")]
    assert [text.count("Finished jobid") for text in attempts] == [6, 6, 6]
    scores = pd.read_parquet(run.folder / "results/metrics.parquet").query("metric == 'concordance'")
    assert scores["value"].isna().equals(scores["method"] == "broken")
    assert "stagec/broken" in (run.folder / "results/report.html").read_text()


def test_training_on_the_cpu_holds_no_gpu_and_says_so(runs):
    assert "No job goes to a GPU" in runs["slurm-gpu"].finish()
    assert [job.get("TresPerJob") for job in runs["slurm-gpu"].jobs()] == [None]


def test_training_with_cuda_holds_one_gpu(runs):
    runs["cuda"].finish(status=1)
    jobs = [(job["rules"], job["Partition"], job["TresPerJob"][-5:]) for job in runs["cuda"].jobs()]
    assert jobs == [("train", "accelerated", "gpu:1")] * 3


def test_a_job_without_cuda_says_so_and_is_named_with_its_log(runs):
    printed = runs["cuda"].finish(status=1)
    named = re.search(r'train stagec/baseline/0-1: (device is "cuda", but PyTorch .*)\n +log: (.*)', printed)
    assert named, printed
    assert named[1] in Path(named[2]).read_text()


def test_cuda_without_gpus_is_refused_before_anything_is_submitted(tmp_path):
    command = [*ROBUSTSURV, "benchmark", "--profile", "slurm-cpu", "--set", ON_A_GPU]
    run = start(command, project(tmp_path.resolve()))
    assert "Use the profile slurm-gpu" in run.finish(status=2)
    assert run.jobs() == []


def test_a_snakemake_without_a_setting_for_the_nodes_is_refused_at_the_start(tmp_path):
    folder = project(tmp_path.resolve())
    renamed = "from snakemake.settings.types import ExecutionSettings\ndel ExecutionSettings.keep_going\n"
    (folder / "Snakefile").write_text(renamed + (WORKFLOW / "Snakefile").read_text())
    run = start(["snakemake", "--profile", WORKFLOW / "profiles/slurm-cpu"], folder)
    assert "ExecutionSettings has no keep_going" in run.finish(status=2)
    assert run.jobs() == [] and not (folder / "data").exists()


@pytest.fixture
def forgetful_slurm(runs):
    """Slurm drops its record of each job as soon as it can, so the test that uses this comes last."""
    for run in runs.values():
        run.process.wait()
    settings = Path("/run/slurm/etc/slurm.conf")
    settings.write_text(re.sub(r"MinJobAge=\d+", "MinJobAge=2", settings.read_text()))
    slurm("scontrol", "reconfigure")


def test_jobs_that_slurm_has_forgotten_are_noticed(runs, forgetful_slurm, tmp_path):
    """One sweep finishes and one is cancelled, both while the run cannot see the queue."""
    # No group holds two datasets' jobs.
    folder = project(tmp_path.resolve() / "study", settings=["datasets=[stagec,zinc]", "methods=[cox]"])
    benchmark = [*ROBUSTSURV, "benchmark"]
    expected = start(benchmark, folder).metrics()
    shutil.rmtree(folder / "results/store/sweep")
    outage = tmp_path / "squeue"
    outage.write_text("#!/bin/sh\nexit 1\n")
    outage.chmod(0o755)
    command = [*benchmark, "--profile", "slurm-gpu"]
    run = start(command, attentive(folder), PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    (second,) = run.until(lambda: run.jobs()[1:])
    slurm("scancel", second["JobId"])
    run.until(lambda: not run.jobs())
    assert len(list(folder.glob("results/store/sweep/**/receipt.json"))) == 1
    outage.unlink()
    pd.testing.assert_frame_equal(run.metrics(), expected, check_exact=True)
    said = (folder / "logs/snakemake.log").read_text()
    assert re.findall(r"job (\d+) left the queue", said) == [second["JobId"]]
    assert not re.search("account|MinJobAge", run.finish())
