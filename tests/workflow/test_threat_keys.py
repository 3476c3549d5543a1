"""Which threat the parameters ask for, and whether it fits the table."""

from pathlib import Path

import pytest

from robustsurv import Threat
from robustsurv.benchmark.dataset_jobs import table_columns
from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.plan import make_plan
from robustsurv.data.catalogue import SOUND
from robustsurv.data.columns import is_numeric
from robustsurv.data.survset import load_survset
from robustsurv.errors import InputError

BALL = "threat.category_changes=null"


def jobs(*settings, preset=None, project=WORKFLOW):
    given = read_parameters(project, preset, ["datasets=[zinc, stagec]", "methods=[pgd]", *settings])
    # As a request hands them to Snakemake.
    return make_plan(validate(validate(given).model_dump(exclude_unset=True)), Path("results")).scored


def changes(planned):
    """Of each dataset, where training, scoring and the figures agree."""
    found = {}
    for spec in (job.spec for job in planned if job.rule in ("train", "sweep", "describe")):
        threat = Threat(**spec.options["threat"]) if spec.rule == "train" else spec.threat
        assert found.setdefault(spec.dataset, threat.category_changes) == threat.category_changes
    return list(found.values())


@pytest.mark.parametrize(
    ("preset", "settings", "expected"),
    [
        (None, [], [0, 0]),
        (None, [BALL], [None, None]),
        ("ball", [], [None, None]),
        ("paper", [], [None, None]),
        (None, [f"per_dataset.zinc.{BALL}"], [None, 0]),
        ("ball", ["per_dataset.zinc.threat.category_changes=1"], [1, None]),
        ("ball", ["per_dataset.zinc.threat.fixed=[fac_sex]"], [None, None]),
    ],
)
def test_categories_stay_valid_unless_the_ball_is_asked_for(preset, settings, expected):
    assert changes(jobs(*settings, preset=preset)) == expected


def test_a_project_that_an_earlier_init_wrote_keeps_the_ball(tmp_path):
    text = (WORKFLOW / "params.yaml").read_text()
    (tmp_path / "params.yaml").write_text(text.replace("category_changes: 0", "category_changes: null"))
    assert changes(jobs(project=tmp_path)) == [None, None]


def test_the_planner_sees_the_columns_that_each_table_has():
    for name in SOUND:
        features = load_survset(name).drop(columns=["pid", "time", "event"])
        assert {column: column.startswith("num_") for column in table_columns(name)} == {
            column: is_numeric(features[column]) for column in features
        }


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            "tolerance={num_agepil: 1}",
            'threat.tolerance: unknown column "num_agepil". Did you mean "num_agepill"',
        ),
        ("ranges={fac_sex: [0, 1]}", '"fac_sex" is categorical'),
        ("fixed=[fac_zincset]", 'data.drop_leaks removes "fac_zincset"'),
    ],
)
def test_a_threat_that_misnames_a_column_is_refused_while_planning(setting, message):
    with pytest.raises(InputError, match=f"^parameters of zinc: .*{message}[^\n]*$"):
        jobs(f"per_dataset.zinc.threat.{setting}")


def test_each_table_without_a_category_to_change_is_named_once():
    dropped = [name for name in table_columns("stagec") if name.startswith("fac_")]
    settings = ["threat.category_changes=1", f"per_dataset.stagec.data.drop={dropped}"]
    with pytest.raises(InputError, match=r"^parameters of stagec: .*no column is categorical[^\n]*$"):
        jobs(*settings)
    assert changes(jobs(*settings, "per_dataset.stagec.threat.category_changes=0")) == [1, 0]
