"""Only the paper's protocol reads a table with a fault, and only it reads the others unmended."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from scripts import run_script

from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.plan import make_plan
from robustsurv.data.catalogue import DATASETS
from robustsurv.data.catalogue.entry import Mends
from robustsurv.data.survset import load_survset
from robustsurv.errors import InputError
from robustsurv.sections import validated
from robustsurv.studies import looseness, tradeoff
from robustsurv.studies.benchmark_splits import benchmark_splits

POINTER = 'Only --preset paper uses it. Write "dataDIVAT2" in its place'


def jobs(preset=None, *settings):
    return make_plan(validate(read_parameters(WORKFLOW, preset, settings)), Path("results")).benchmark


@pytest.mark.parametrize(
    ("preset", "setting", "place"),
    [
        (None, "datasets=[zinc, dataDIVAT1]", "datasets"),
        (None, "per_dataset.dataDIVAT1.training.epochs=3", "per_dataset"),
        ("paper", "data.split=stratified", "datasets"),
        ("paper", "scoring.protocol=default", "datasets"),
    ],
)
def test_the_kidney_table_with_wrong_times_is_refused_off_the_papers_protocol(preset, setting, place):
    with pytest.raises(InputError, match=f"parameters: {place}: .*1,563.*{POINTER}"):
        jobs(preset, setting)


@pytest.mark.parametrize(
    ("study", "options"), [(tradeoff, {"datasets": ["dataDIVAT1"]}), (looseness, {"dataset": "dataDIVAT1"})]
)
def test_a_study_refuses_it_too(study, options):
    with pytest.raises(InputError, match=POINTER):
        validated(study.Options, options)


@pytest.mark.parametrize("name", ["acath", "dataOvarian1", "hdfail"])
@pytest.mark.parametrize("preset", [None, "paper"])
def test_a_table_without_a_replacement_runs_nowhere(name, preset):
    with pytest.raises(InputError, match=f'"{name}".* Leave it out'):
        jobs(preset, f"datasets=[{name}]")


@pytest.mark.parametrize("preset", [None, *(path.stem for path in sorted(WORKFLOW.glob("presets/*.yaml")))])
def test_no_other_preset_names_a_table_with_a_fault(preset):
    given = read_parameters(WORKFLOW, preset)
    faulty = {name for name in [*given["datasets"], *given["per_dataset"]] if DATASETS[name].fault}
    assert faulty == ({"dataDIVAT1"} if preset == "paper" else set())


def test_the_paper_preset_gets_every_table_as_survset_has_it(tmp_path):
    planned = jobs("paper")
    downloads = [job for job in planned if job.rule == "download"]
    assert len(downloads) == 10
    for job in downloads:
        run_script(job.spec, tmp_path)
        stored = pd.read_parquet(tmp_path / "table.parquet")
        pd.testing.assert_frame_equal(stored, load_survset(job.name), check_column_type=False)
    assert not any(job.spec.drop for job in planned if job.rule == "split")


def test_a_mend_changes_the_keys_of_its_own_tables_jobs_and_of_no_other(monkeypatch):
    def keys():
        planned = jobs(None, "datasets=[zinc, stagec]", "methods=[cox]")
        return {(job.rule, job.name): job.key for job in planned if job.name != "summary"}

    before = keys()
    monkeypatch.setitem(DATASETS, "zinc", replace(DATASETS["zinc"], mends=Mends(impossible=(0,))))
    changed = {job for job, key in keys().items() if key != before[job]}
    assert changed == {(rule, name) for rule, name in before if name.startswith("zinc")} != set()


def test_studies_get_the_mended_table():
    ((split, test),) = benchmark_splits("Aids2", seeds=1)
    assert len(split.train) + len(split.validation) + len(test) == 2843
