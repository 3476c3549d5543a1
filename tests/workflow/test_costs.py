"""What training cost, which no versioned file holds."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from robustsurv import open_run
from robustsurv.benchmark.engine.costs import Cost, cost_table, note_seconds, training_costs, write_costs

pytestmark = pytest.mark.xdist_group("workflow")


def test_costs_are_the_jobs_own_and_outlast_their_logs(project, built):
    logged = {
        method: sum(
            float(re.search(r"finished in (\S+) CPU", log.read_text())[1])
            for log in project.folder.glob(f"logs/train/*/{method}/*.log")
        )
        for method in ("baseline", "cox")
    }
    assert "cost.csv the training times" in built.said
    assert "cost.csv" not in project.run("git", "ls-files") + (project / "dvc.lock").read_text()
    written = pd.read_csv(project / "results/cost.csv")
    assert written.set_index("method")["cpu_seconds"].to_dict() == pytest.approx(logged, abs=0.15)
    assert (10 * written["per_model"]).tolist() == pytest.approx(written["cpu_seconds"].tolist())

    shutil.rmtree(project / "logs")
    pd.testing.assert_frame_equal(open_run(project.folder).costs, written)
    shutil.rmtree(project / ".snakemake")
    assert open_run(project.folder).costs["cpu_seconds"].isna().all()
    shutil.copytree(built / "logs", project / "logs")
    assert open_run(project.folder).costs["cpu_seconds"].tolist() == pytest.approx(list(logged.values()))


def test_a_partly_known_cost_is_unknown_and_a_users_file_survives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["cox/0-4.a", "cox/5-5.b", "lab.v2/0-4.c", "lab.v2/5-5.d"]
    folders = [Path("results/store/train/zinc", name) for name in names]
    for folder, seconds in zip(folders, (10, 2, 7), strict=False):
        note_seconds(folder, seconds)
    costs = training_costs(["cox", "lab.v2"], 6, folders, Path())
    assert costs == [Cost("cox", 6, 6, 12, 2), Cost("lab.v2", 6, 5, None, None)]

    results = Path("results")
    results.mkdir()
    (results / "cost.csv").write_text("mine")
    for _ in range(2):
        write_costs(costs, results)
    assert [path.read_text() for path in results.glob("set-aside/*/results/cost.csv")] == ["mine"]
    assert "| cox | 12.00 | 2.00 | | lab.v2 | unknown | unknown |" in " ".join(cost_table(results).split())
