"""Both profiles against the real Slurm that run.sh starts."""

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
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


def start(command, cwd, folder=None, **environment):
    log = cwd / "printed.txt"
    with log.open("w") as file:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PATH": path} | environment
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=file, stderr=subprocess.STDOUT)
    return Run(process, folder or cwd, log)


def cancel_first_training(run):
    while run.process.poll() is None:
        for job in run.jobs():
            if "train" in job["rules"] and job["JobState"] == "RUNNING":
                slurm("scancel", job["JobId"])
                return
        time.sleep(0.2)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """slurm-cpu goes through DVC and has a job cancelled; slurm-gpu writes outside its project."""
    root = tmp_path_factory.mktemp("slurm").resolve()
    site = {"account": "0123", "cpu_partition": "compute", "gpu_partition": "accelerated"}
    benchmark, out = [*ROBUSTSURV, "benchmark"], root / "costs in $HOME"
    cuda = ["--profile", "slurm-gpu", "--dir", ".", "--set", ON_A_GPU, "methods=[baseline]"]
    started = {
        "slurm-cpu": start(
            ["dvc", "repro"], versioned(project(root / "my study", site)), SNAKEMAKE_PROFILE="slurm-cpu"
        ),
        "slurm-gpu": start(
            [*benchmark, "--profile", "slurm-gpu", "--dir", out], project(root / "gpu", site), out
        ),
        "cuda": start([*benchmark, *cuda], project(root / "cuda", site)),
    }
    cancel_first_training(started["slurm-cpu"])
    (project(root / "failing") / "lab.py").write_text(FAILING)
    settings = ["methods=[cox,broken,kaplan_meier]", "per_method.broken.model=lab:Broken", "report=true"]
    started["failing"] = start(
        [*benchmark, "--profile", "slurm-cpu", "--set", *settings, "--dir", "out"],
        root / "failing",
        root / "failing/out",
    )
    started["local"] = start([*benchmark, "--cores", "1"], project(root / "local"))
    return started


@pytest.mark.parametrize("profile", ["slurm-cpu", "slurm-gpu"])
def test_same_numbers_as_a_local_run(runs, profile):
    expected = runs["local"].metrics()
    assert expected["value"].notna().sum() >= 40
    pd.testing.assert_frame_equal(runs[profile].metrics(), expected, check_exact=True)


@pytest.mark.parametrize("profile", ["slurm-cpu", "slurm-gpu"])
def test_same_keys_as_a_local_run(runs, profile):
    def receipts(run):
        run.finish()
        return {path.relative_to(run.folder) for path in run.folder.glob("*/store/**/receipt.json")}

    assert len(receipts(runs["local"])) == 9
    assert receipts(runs[profile]) == receipts(runs["local"])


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
        ("sweep train", "compute")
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
    profile = shutil.copytree(WORKFLOW / "profiles/slurm-gpu", folder / "profiles/slurm-gpu") / "config.yaml"
    profile.write_text(profile.read_text().replace("latency-wait: 60", "latency-wait: 0"))
    outage = tmp_path / "squeue"
    outage.write_text("#!/bin/sh\nexit 1\n")
    outage.chmod(0o755)
    command = [*benchmark, "--profile", "slurm-gpu"]
    run = start(command, folder, PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    while len(jobs := run.jobs()) < 2 and run.process.poll() is None:
        time.sleep(0.1)
    slurm("scancel", jobs[1]["JobId"])
    while run.jobs():
        time.sleep(1)
    assert len(list(folder.glob("results/store/sweep/**/receipt.json"))) == 1
    outage.unlink()
    pd.testing.assert_frame_equal(run.metrics(), expected, check_exact=True)
    said = (folder / "logs/snakemake.log").read_text()
    assert re.findall(r"job (\d+) left the queue", said) == [jobs[1]["JobId"]]
    assert not re.search("account|MinJobAge", run.finish())
