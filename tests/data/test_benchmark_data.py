"""The catalogue and the split stage, on the real tables."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripts import run_script
from SurvSet.data import SurvLoader

from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.data.catalogue import COMPETING, DATASETS, OMICS, REPLICATED, SOUND
from robustsurv.data.catalogue.development import DEVELOPMENT
from robustsurv.data.moves import encode_threat
from robustsurv.data.survset import load_survset
from robustsurv.errors import InputError
from robustsurv.models import Cox

pytestmark = pytest.mark.filterwarnings("ignore::robustsurv.data.preprocessing.UnseenCategoryWarning")

# Tables that the rule would select, each with the entry whose patients it shares.
REPEATS = {"diabetes": "retinopathy", "rhc": "support2", "dataDIVAT3": "dataDIVAT1"}


def parameters(dataset, preset=None):
    return validate(read_parameters(WORKFLOW, preset, [f"datasets=[{dataset}]", "seeds=2"]))


def block(dataset, folder, preset=None):
    jobs = {job.rule: job for job in make_plan(parameters(dataset, preset), Path("results")).benchmark}
    run_script(jobs["download"].spec, folder)
    run_script(jobs["split"].spec.model_copy(update={"table": folder}), folder)
    return read_block(folder)


@pytest.fixture(scope="module")
def wide():
    jobs = make_plan(validate(read_parameters(WORKFLOW, "wide")), Path("results")).benchmark
    return {(job.rule, job.name.split("/")[0]): job for job in jobs}


@cache
def table(name):
    return load_survset(name)


def test_the_catalogue_holds_the_tables_that_the_rule_selects():
    index = SurvLoader().df_ds
    selected = set()
    for name in index["ds"][~index["is_td"] & (index["n_num"] <= 200)]:
        frame = table(name)
        encoded = pd.get_dummies(frame.drop(columns=["pid", "time", "event"])).shape[1]
        if (frame["event"] > 0).sum() >= 50 and encoded <= 200:
            selected.add(name)
    assert selected == {*DATASETS, *REPEATS} - {*COMPETING, *OMICS, *REPLICATED}
    assert set(REPEATS.values()) <= set(DATASETS)
    assert not set(REPEATS) & set(DATASETS)


def test_the_presets_hold_the_development_tables_and_all_tables():
    assert read_parameters(WORKFLOW, None)["datasets"] == list(DEVELOPMENT)
    assert read_parameters(WORKFLOW, "wide")["datasets"] == list(SOUND)
    assert read_parameters(WORKFLOW, "competing")["datasets"] == list(COMPETING)


def test_the_docs_name_every_table_and_every_removed_column():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "reference/datasets.md").read_text()
    assert page == runpy.run_path(str(docs / "pictures.py"))["catalogue"](), "Run docs/pictures.py."
    assert all(f"`{name}`" in page for name in SurvLoader().df_ds["ds"])
    for name, entry in DATASETS.items():
        (row,) = (line for line in page.splitlines() if line.startswith(f"| [`{name}`]({entry.source})"))
        assert all(f"`{column}`" in row and reason in row for column, reason in entry.removed.items())
        assert (entry.fault or entry.outcome).lower() in row.lower()


@pytest.mark.parametrize("dataset", SOUND)
def test_every_row_is_in_one_stratified_part_and_every_patient_too(dataset, wide, tmp_path):
    run_script(wide["download", dataset].spec, tmp_path)
    run_script(wide["split", dataset].spec.model_copy(update={"seeds": (0, 1), "table": tmp_path}), tmp_path)
    first, second = read_block(tmp_path)
    parts = [first.split.train, first.split.validation, first.test]
    rows = DATASETS[dataset].rows
    assert sorted(row for part in parts for row in part.frame.index) == list(range(rows))
    patients = [set(part.patient) for part in parts]
    assert sum(map(len, patients)) == len(set.union(*patients))
    np.testing.assert_allclose([len(part) for part in parts], np.array([0.6, 0.2, 0.2]) * rows, atol=3)
    rate = sum(part.outcomes.event.sum() for part in parts) / rows
    assert rate == (pd.read_parquet(tmp_path / "table.parquet")["event"] > 0).mean()
    assert all(abs(part.outcomes.event.sum() - rate * len(part)) <= 3 for part in parts)
    assert not set(DATASETS[dataset].removed) & set(first.test.frame)
    assert not first.test.frame.index.equals(second.test.frame.index)
    np.testing.assert_allclose(first.split.x.mean(0), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("dataset", "events", "competing"),
    [
        ("mgus2", 115, 860),
        ("pbc_competing", 161, 25),
        ("Melanoma_competing", 57, 14),
        ("follic_competing", 272, 76),
        ("prostateSurvival_competing", 799, 3240),
        ("flchain_competing", 745, 1424),
    ],
)
def test_every_part_of_a_competing_table_has_its_share_of_each_cause(dataset, events, competing, tmp_path):
    for member in block(dataset, tmp_path, "competing"):
        parts = [each.outcomes for each in (member.split.train, member.split.validation, member.test)]
        counts = np.array([[len(each), each.event.sum(), each.competes.sum()] for each in parts])
        assert counts.sum(0).tolist() == [DATASETS[dataset].rows, events, competing]
        np.testing.assert_allclose(counts, np.outer([0.6, 0.2, 0.2], counts.sum(0)), atol=1)


@pytest.mark.parametrize("dataset", DEVELOPMENT)
def test_the_clinical_preset_moves_something_and_no_indicator(dataset, tmp_path):
    member, _ = block(dataset, tmp_path, "clinical")
    preprocessor = member.split.preprocessor
    threat = parameters(dataset, "clinical").settings(dataset).threat.unit()
    moves = encode_threat(threat, preprocessor, member.test.frame)
    assert moves.above.any() or moves.levels.counted.any()
    assert not moves.above[:, len(preprocessor.numeric_) :].any()


@pytest.mark.parametrize(("preset", "expected"), [(None, 0.79), ("paper", 0.93)])
def test_flchain_gives_the_outcome_away_only_in_the_papers_protocol(preset, expected, tmp_path):
    member, _ = block("flchain", tmp_path, preset)
    (model,) = Cox().fit_splits([member.split], [0])
    assert model.score(member.test.frame, member.test.outcomes) == pytest.approx(expected, abs=0.02)


def test_the_paper_preset_uses_the_published_split_for_every_seed(tmp_path):
    first, second = block("stagec", tmp_path, "paper")
    assert (len(first.split.train), len(first.split.validation), len(first.test)) == (81, 27, 28)
    assert first.test.frame.equals(second.test.frame)
    assert first.test.frame.notna().all().all()


def test_a_table_that_has_changed_is_refused():
    with pytest.raises(InputError, match="checksum"):
        load_survset("stagec", "0" * 16)


def test_a_defence_named_in_a_grid_trains_against_the_runs_threat():
    settings = ["datasets=[zinc]", "methods=[baseline]", "threat.tolerance={num_agepill: 4}"]
    settings.append("per_method.baseline.grid={defence: [pgd, sawar]}")
    jobs = make_plan(validate(read_parameters(WORKFLOW, None, settings)), Path("results")).benchmark
    (train,) = (job for job in jobs if job.rule == "train")
    assert train.spec.options["threat"]["tolerance"] == {"num_agepill": 2}
