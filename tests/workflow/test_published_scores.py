"""The scores that ship in the package are those of today's code and presets.

If a test of them fails, run the default benchmark, `wide` and `tuned`, and then `make published`.
"""

from dataclasses import replace

import pytest

from robustsurv.benchmark.against import shipped
from robustsurv.benchmark.against.agreement import changed_parameters, data_differences
from robustsurv.benchmark.against.control import TOLERANCE, measured_again, score_gaps
from robustsurv.benchmark.against.planned import Planned
from robustsurv.benchmark.parameters import read_parameters
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.errors import InputError

# Of the mean distance over eps. Training a network magnifies how the processor rounds.
NETWORK_TOLERANCE = 0.005


def test_the_shipped_files_are_small():
    assert sum(shipped.scores_file(preset).stat().st_size for preset in shipped.PRESETS) < 1e6


@pytest.mark.parametrize("preset", shipped.PRESETS)
def test_the_shipped_scores_have_todays_parameters_and_every_cell(preset):
    published = shipped.read_published(preset)
    assert changed_parameters(Planned.of(read_parameters(WORKFLOW, preset)).results, published) == []
    cells = len(published.attacks) * len(published.eps) * len(published.metrics)
    cells += len(published.fault_settings) * len(published.fault_metrics)
    assert len(published.scores) == cells * len(published.datasets) * len(published.methods) * len(
        published.seeds
    )
    assert (published.scores["value"].notna() | published.scores["note"].ne("")).all()


@pytest.mark.parametrize(
    ("preset", "cheap", "networks"),
    [
        (None, ["cox", "additive"], ["baseline"]),
        ("wide", ["cox_clipped", "additive_separation"], ["sawar"]),
        ("tuned", ["cox"], []),
        pytest.param("tuned", ["additive", "boosting", "rsf"], ["baseline", "ibp"], marks=pytest.mark.long),
    ],
)
def test_the_shipped_scores_are_those_that_the_code_gives(preset, cheap, networks):
    published = shipped.read_published(preset)
    again = measured_again(read_parameters(WORKFLOW, preset), published, "stagec", cheap + networks, seeds=1)
    assert data_differences(again.provenance["checksums"], published) == []
    gaps = score_gaps(again, published)
    for method in cheap + networks:
        assert gaps[method].max() <= (TOLERANCE if method in cheap else NETWORK_TOLERANCE), gaps[method]


@pytest.mark.long
@pytest.mark.parametrize("preset", shipped.PRESETS)
def test_the_shipped_scores_are_of_todays_tables_and_splits(preset):
    checksums = Planned.of(read_parameters(WORKFLOW, preset)).checksums()
    assert checksums == shipped.read_published(preset).provenance["checksums"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"unfinished": ["zinc/cox/0-4"]}, "did not finish"),
        ({"borrowed": {"source": "elsewhere"}}, "took scores from another run"),
        ({"seeds": 11}, "had other seeds"),
        ({}, "wide holds no metrics.parquet. Run `robustsurv benchmark --preset wide`"),
    ],
)
def test_only_whole_runs_of_todays_presets_are_shipped(change, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(shipped, "PUBLISHED", tmp_path / "package")
    run = Planned.of(
        read_parameters(WORKFLOW) | {key: change[key] for key in change.keys() & {"seeds"}}
    ).results
    recorded = {"format_version": 1, "unfinished": [], "checksums": {}, **run.provenance, **change}
    replace(run, provenance=recorded).write(tmp_path / "metrics.parquet")
    with pytest.raises(InputError, match=cause):
        shipped.publish(tmp_path)
    assert not (tmp_path / "package").exists()
