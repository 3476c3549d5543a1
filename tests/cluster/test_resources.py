"""What jobs ask of a cluster. None of this needs Slurm or root."""

import subprocess
import sys
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from robustsurv.benchmark import dataset_jobs
from robustsurv.benchmark.engine.cluster import GROUP_COST, Cluster, Site, check_paths, memory_mb, read_site
from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.plan import make_plan
from robustsurv.errors import InputError

SITE = Site(account="lab", cpu_partition="compute", gpu_partition="accelerated")
CPU, GPU = Cluster(site=SITE), Cluster(site=SITE, gpus=8)


def plan(*settings):
    parameters = validate(read_parameters(WORKFLOW, settings=["datasets=[zinc]", "report=false", *settings]))
    made = make_plan(parameters, Path("results"))
    return made.jobs


def training(*settings):
    return [job for job in plan("studies={}", *settings) if job.rule == "train"]


def test_more_rows_and_dearer_methods_get_more():
    jobs = training("datasets=[stagec,flchain]", "methods=[baseline,pgd]")
    small, _, large, attacked = map(CPU.request, jobs)
    assert small["mem_mb"] < large["mem_mb"]
    assert small["runtime"] < large["runtime"] < attacked["runtime"]


def test_each_retry_doubles_memory_and_time_up_to_the_limits():
    (job,) = training("methods=[baseline]")
    first = CPU.request(job)
    limited = Cluster(site=Site(max_memory_mb=3 * first["mem_mb"], max_minutes=3 * first["runtime"]))
    for name in ("mem_mb", "runtime"):
        assert [limited.request(job, attempt)[name] / first[name] for attempt in (1, 2, 3)] == [1, 2, 3]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_only_the_networks_that_gain_go_to_gpu_nodes(device):
    names = "methods=[cox,rsf,baseline,noise,sawar,wide]"
    wide = "per_method.wide={model: exponential, options: {hidden: [512]}}"
    jobs = plan(names, wide, "datasets=[zinc,flchain]", f"device={device}", "studies={effects: {}}")
    gaining = {"zinc/wide/0-4", "flchain/wide/0-4"} if device == "cuda" else set()
    for job in (job for job in jobs if job.rule in ("train", "sweep", "study")):
        asked, gains = GPU.request(job), job.rule == "train" and job.name in gaining
        assert (asked["slurm_partition"], asked["gpu"]) == (
            ("accelerated", 1) if gains else ("compute", None)
        )
        assert CPU.request(job)["slurm_partition"] == "compute"
    assert (GPU.check(jobs) is None) == (device == "cuda")


@pytest.mark.parametrize(("option", "gpus"), [("weight_decay", 1), ("patience", None)])
def test_a_grid_goes_to_a_gpu_node_if_it_trains_as_one_large_stack(option, gpus):
    grid = f"per_method.baseline.grid.{option}={list(range(1, 21))}"
    (job,) = training("datasets=[zinc]", "methods=[baseline]", "device=cuda", grid)
    assert GPU.request(job)["gpu"] == gpus


@pytest.mark.parametrize(("setting", "gains"), [("seeds=5", True), ("scoring.exact_seconds=1", False)])
def test_a_networks_sweep_of_many_rows_goes_to_a_gpu_node(setting, gains, monkeypatch):
    monkeypatch.setattr(dataset_jobs, "_GPU_ROWS", 1000)
    jobs = plan("datasets=[zinc,flchain]", "methods=[cox,baseline]", "device=cuda", setting, "studies={}")
    held = [job.name for job in jobs if job.rule == "sweep" and GPU.request(job)["gpu"]]
    assert held == ["flchain/baseline/0-4"] * gains


@pytest.mark.parametrize("own", ["options.device=cuda", "grid.device=[cpu,cuda]"])
def test_a_methods_own_device_counts(own):
    jobs = training("methods=[baseline,dsm]", f"per_method.dsm.{own}")
    assert [GPU.request(job)["gpu"] for job in jobs] == [None, 1]
    with pytest.raises(InputError, match=r"zinc/dsm/0-4 .* slurm-gpu"):
        CPU.check(jobs)


@pytest.mark.parametrize("gpus", [0, 8])
def test_a_datasets_short_jobs_share_groups_that_cannot_wait_for_each_other(gpus):
    jobs = make_plan(validate(read_parameters(WORKFLOW, "wide")), Path("results")).benchmark
    cluster = Cluster(jobs, SITE, gpus)
    assert cluster.groups.keys() == {job for job in jobs if job.rule in ("train", "sweep", "faults")}
    groups = dict(cluster.groups.values())
    assert len(groups) <= len(cluster.groups) / 10 and len(cluster.groups) > 750
    for members in groups.values():
        assert len({(job.spec.dataset, cluster.request(job)["slurm_partition"]) for job in members}) == 1
        assert len(members) == 1 or sum(job.cost for job in members) <= GROUP_COST
        assert sum(cluster.request(job, attempt=20)["runtime"] for job in members) <= SITE.max_minutes
    waits = {
        name: {
            cluster.groups[source][0] for job in members for source in job.inputs if source in cluster.groups
        }
        - {name}
        for name, members in groups.items()
    }
    assert len(list(TopologicalSorter(waits).static_order())) == len(groups)


def test_a_second_gpu_is_refused():
    with pytest.raises(InputError, match="one GPU"):
        GPU.check(training("methods=[baseline]", "per_method.baseline.options.hidden=[512]", "device=cuda:1"))


def test_a_forest_gets_memory_for_its_curves():
    def asked(*settings):
        jobs = plan("datasets=[flchain]", "methods=[rsf]", "studies={}", *settings)
        return [memory_mb(job) for job in jobs if job.rule in ("train", "sweep")]

    usual = asked()
    assert usual[0] == usual[1] > memory_mb(*training("datasets=[flchain]", "methods=[cox]"))
    for larger in ("options.time_points=5000", "options.min_samples_leaf=1", "grid.n_estimators=[50,500]"):
        assert min(asked(f"per_method.rsf.{larger}")) > usual[0]


FOREST = """
import resource, sksurv.ensemble
from robustsurv.data.simulation import simulate
from robustsurv.models import RandomSurvivalForest

cohort = simulate(5000)
forest = RandomSurvivalForest(n_estimators=10, time_points=5000, max_features=1, random_state=0)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
forest.fit(cohort.X, cohort.y).predict(cohort.X[:1000])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units elsewhere")
def test_a_forest_on_5000_distinct_times_stays_within_its_memory():
    jobs = training("methods=[cox,rsf]", "per_method.rsf.options={n_estimators: 10, time_points: 5000}")
    plain, forest = (memory_mb(replace(job, rows=5000)) for job in jobs)
    printed = subprocess.run([sys.executable, "-c", FOREST], capture_output=True, check=True).stdout
    before, peak = map(float, printed.split())
    assert peak < forest
    # This part grows with the trees, so ten of them speak for a hundred.
    assert peak - before < forest - plain


def test_a_projects_own_settings_win(tmp_path):
    assert read_site(tmp_path) == Site()
    (tmp_path / "profiles").mkdir()
    (tmp_path / "profiles/cluster.yaml").write_text('account: "0123"\nqos: long')
    asked = Cluster(site=read_site(tmp_path)).request(*training("methods=[cox]"))
    assert (asked["slurm_account"], asked["qos"], asked["slurm_partition"]) == ("0123", "long", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acount: lab", 'Did you mean "account"'),
        ("account: 0123", "account: give one name, in quotes"),
        ("max_minutes: 0", "max_minutes: .* greater than or equal to 1"),
        ("account: [", "not valid YAML"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, message):
    (tmp_path / "profiles").mkdir()
    (tmp_path / "profiles/cluster.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"cluster\.yaml.*{message}"):
        read_site(tmp_path)


def test_paths_that_cannot_reach_a_node_are_refused():
    check_paths(Path("/data/my study"), "/opt/env/bin/python")
    with pytest.raises(InputError, match="no spaces"):
        check_paths(Path("/data"), "/data/my study/.venv/bin/python")
    with pytest.raises(InputError, match="with % in it"):
        check_paths(Path("/data/top 10%"), "/opt/env/bin/python")
