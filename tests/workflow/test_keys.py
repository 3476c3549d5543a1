"""A key covers every local module that a job can import, and the libraries behind them."""

import json
import sys
from importlib import invalidate_caches
from importlib.metadata import version
from pathlib import Path

import pytest
from workflow.project import TINY

from robustsurv import registry
from robustsurv.benchmark import keys
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.specs.base import Dependencies


def forget():
    invalidate_caches()
    for cached in vars(keys).values():
        getattr(cached, "cache_clear", lambda: None)()


@pytest.fixture
def covered(tmp_path):
    """Writes a project's files, and gives the code of a job that uses its plug-in ``lab:thing``."""

    def code(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        forget()
        return keys.covered_code(Dependencies("download", (("model", "lab:thing"),)), tmp_path)

    yield code
    forget()


@pytest.mark.parametrize(
    ("statement", "reached"),
    [
        ("from robustsurv.analysis import treatment_effect", "analysis.effects"),
        ("from robustsurv import analysis", "analysis.phenotypes.by_response"),
        ("from robustsurv import read_cohort", "data.files.cohort"),
        ("from robustsurv.models import Cox", "models.cox"),
        ("from robustsurv.models import TorchModel", "importers.networks.model"),
        ("from robustsurv.models import build", "importers.plugins.estimator"),
        ("from robustsurv.metrics import *", "metrics.uno"),
        ("import robustsurv.models", "models.dsm"),
        ("import robustsurv", "analysis.shift"),
        ("import robustsurv.threat", "analysis.shift"),  # it binds `robustsurv`
        ("from robustsurv.models import ExponentialNet", "training.defences.pgd"),  # it may name any defence
    ],
)
def test_names_that_load_on_first_use_are_followed(statement, reached, covered):
    assert f"robustsurv.{reached}" in covered({"lab.py": statement}).sources


def test_a_stub_that_leads_back_to_itself_is_followed_once(covered):
    files = {"lab.py": "import tools", "tools/__init__.py": "", "tools/part.py": ""}
    stub = "import tools.part\nfrom . import defined_here"
    assert "tools.part" in covered(files | {"tools/__init__.pyi": stub}).sources


def test_every_local_module_is_followed_and_no_other(covered):
    files = {
        "lab/__init__.py": "from . import near\nimport json",
        "lab/near.py": "def later():\n    try:\n        from tools.deep.far import thing\n    finally: pass",
        "tools/__init__.py": "import loose.piece\nfrom starred import *",
        "starred/__init__.py": "__all__ = ['listed']",
        "starred/listed.py": "",
        "tools/deep/far.py": "from ..sibling import *\nimport not_installed",
        "tools/sibling.py": "import statistics",
        "statistics.py": "",  # it hides the standard library's
        "src/loose/piece.py": "",
        "tools/unused.py": "",
    }
    theirs = {name for name in covered(files).sources if not name.startswith(("robustsurv", "workflow_"))}
    assert theirs == {
        "lab",
        "lab.near",
        "tools",
        "tools.deep.far",
        "tools.sibling",
        "statistics",
        "loose.piece",
        "starred",
        "starred.listed",
    }


def test_only_the_meaning_of_a_module_counts(covered):
    def meaning(text):
        return covered({"lab.py": text}).meanings["lab"]

    assert meaning("def f():\n    return 1") == meaning('def f( ):\n  "Words."\n  return (1)  # one')
    assert meaning("def f():\n    return 1") != meaning("def f():\n    return 2")


def test_any_library_counts_with_what_it_requires_unless_it_is_harmless(covered):
    found = covered({"lab.py": "import tqdm\nfrom lifelines.utils import concordance_index"})
    assert {name: version(name) for name in ("lifelines", "autograd")}.items() <= found.libraries.items()
    assert not {"tqdm", "pytest", "torch"} & found.libraries.keys()
    assert not any(name.startswith("lifelines") for name in found.sources)


def distribution(home, release, **extra):
    metadata = {"METADATA": f"Name: helper\nVersion: {release}\n", "top_level.txt": "helper\n"} | extra
    return {f"{home}/helper-0.dist-info/{name}": text for name, text in metadata.items()}


@pytest.mark.parametrize(("home", "walked"), [("site-packages", False), ("sources", True)])
def test_an_upgrade_changes_the_key_and_sources_beside_metadata_still_count(
    home, walked, covered, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", [str(tmp_path / home), *sys.path])
    files = {"lab.py": "import helper", f"{home}/helper.py": ""}
    before, after = (covered(files | distribution(home, release)) for release in ("1.0", "1.1"))
    assert (before.libraries["helper"], after.libraries["helper"]) == ("1.0", "1.1")
    assert ("helper" in after.sources) == walked


def test_a_package_installed_again_from_its_folder_is_new_under_the_same_version(
    covered, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site-packages"), *sys.path])

    def installed(checksum):
        extra = {
            "direct_url.json": json.dumps({"url": "file:///lab"}),
            "RECORD": f"helper.py,sha256={checksum},1\n",
        }
        files = {"lab.py": "import helper", "site-packages/helper.py": ""}
        return covered(files | distribution("site-packages", "1.0", **extra)).libraries["helper"]

    assert installed("aaa") == installed("aaa") != installed("bbb")


def test_training_is_keyed_on_no_attack_metric_catalogue_or_other_model():
    jobs = make_plan(validate(TINY), Path("results")).benchmark
    code = next(job for job in jobs if job.name == "stagec/cox/0-4").code
    apart = ("attacks.fgsm", "attacks.sweep", "metrics.", "data.catalogue", "models.dsm", "benchmark.engine")
    assert [name for name in code.sources if name.removeprefix("robustsurv.").startswith(apart)] == []
    assert list(code.entries) == ["model cox"]


def test_only_a_plug_in_trains_again_after_an_edit_to_an_importer_and_nothing_after_one_to_a_page():
    jobs = make_plan(validate(TINY), Path("results")).benchmark
    scoring = [job for job in jobs if job.rule in ("split", "train", "sweep")]
    apart = (
        "robustsurv.importers",
        "robustsurv.bounds.formulas",
        "robustsurv.assessment.",
        "robustsurv.report",
    )
    assert scoring and not [name for job in scoring for name in job.code.sources if name.startswith(apart)]
    spec = next(job.spec for job in scoring if job.rule == "train")
    outside = spec.model_copy(update={"model": "sksurv.ensemble:RandomSurvivalForest"})
    assert "robustsurv.importers.pipelines.trees" in keys.covered_code(outside.dependencies, None).sources


def test_a_study_of_any_model_is_keyed_on_the_whole_registry():
    (job,) = make_plan(validate(TINY | {"studies": {"shift": {}}}), Path("results")).studies
    kinds = (registry.MODELS, registry.DEFENCES, registry.ATTACKS, registry.METRICS)
    assert {entry.module for kind in kinds for entry in kind.values()} <= job.code.sources.keys()
    assert job.code.entries["metric ibs"]["higher_is_better"] is False


def test_kept_parses_serve_the_same_bytes_alone_and_a_damaged_file_none(covered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = covered({"lab.py": "import helper", "helper.py": "x = 1"})
    keys.keep_parsed()
    parsed, parse = [], keys._parse
    monkeypatch.setattr(keys, "_PARSED", {})
    monkeypatch.setattr(keys, "_parse", lambda path, *rest: parsed.append(path.name) or parse(path, *rest))
    assert covered({}) == first and parsed == []
    assert covered({"helper.py": "x = 2"}).meanings["helper"] != first.meanings["helper"]
    assert parsed == ["helper.py"]
    (tmp_path / keys._KEPT).write_text('{"cut": [')
    assert covered({"helper.py": "x = 3"}).meanings.keys() == first.meanings.keys()
