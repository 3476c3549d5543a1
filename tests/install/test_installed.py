"""The package as users get it: from a wheel and from a git URL, far from the checkout and its lock."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from workflow.project import ROOT, Project, copy_checkout

from robustsurv.benchmark.parameters import read_parameters

pytestmark = pytest.mark.install

# The newest for which scikit-survival has wheels. .ci/run provides it.
NEWEST_PYTHON = "3.14"
QUICK = ("robustsurv", "benchmark", "--preset", "quick", "--dir", "my output")


def install(requirement, root):
    """An empty folder, and a new environment with this robustsurv and the newest libraries that fit."""
    environment = root / "an environment"
    user = Project(root / "an empty folder", programs=environment / "bin")
    user.folder.mkdir()
    user.run("uv", "venv", "--no-python-downloads", "--python", NEWEST_PYTHON, environment)
    user.run("uv", "pip", "install", "--python", environment, requirement, "pytest")
    imported = user.run("python", "-c", "import robustsurv; print(robustsurv.__file__)")
    assert Path(imported.strip()).is_relative_to(environment / f"lib/python{NEWEST_PYTHON}")
    assert shutil.which("robustsurv", path=user.environment["PATH"]) == str(environment / "bin/robustsurv")
    return user


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("source") / "robustsurv")
    copy_checkout(project.folder)
    project.run("git", "init", "--quiet")
    project.commit()
    return project


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    source.run(sys.executable, "-m", "build", "--no-isolation")  # the wheel is built from the sdist
    user = install(str(source.one("dist/*.whl")), tmp_path_factory.mktemp("wheel"))
    user.printed = user.run(*QUICK)
    return user


def test_the_quick_preset_runs_from_a_wheel(from_wheel):
    results = from_wheel / "my output/results"
    assert [path.name for path in from_wheel.folder.iterdir()] == ["my output"]
    assert (results / "tables/leaders.txt").read_text() in from_wheel.printed
    assert "</html>" in (results / "report.html").read_text()
    quick, scores = read_parameters(from_wheel.folder, "quick"), pd.read_parquet(results / "metrics.parquet")
    clean = (
        scores.query("eps == 0 and metric == 'concordance'").groupby(["method", "dataset"])["value"].mean()
    )
    assert set(clean.index) == {(method, table) for method in quick["methods"] for table in quick["datasets"]}
    assert (clean["kaplan_meier"] == 0.5).all() and clean["cox", "stagec"] > 0.6
    assert (scores["value"].notna() | scores["note"].ne("")).all()


def test_the_tutorial_runs_from_a_wheel_with_pandas_3(from_wheel, tmp_path):
    user = Project(tmp_path, programs=from_wheel.programs)
    assert int(user.run("python", "-c", "import pandas; print(pandas.__version__)").split(".")[0]) >= 3
    options = "--noconftest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tutorial"
    assert " passed" in user.run("python", "-m", "pytest", *options, ROOT / "tests/test_tutorial.py")


def test_a_method_joins_the_published_scores_from_a_wheel(from_wheel, tmp_path):
    user = Project(tmp_path, programs=from_wheel.programs)
    settings = "methods=[cox]", "datasets=[stagec]", "seeds=1"
    printed = user.run("robustsurv", "benchmark", "--against", "published", "--set", *settings)
    joined = pd.read_csv(user.one("results/against-*/tables/joined.csv"))
    assert set(joined["other"]) == set(read_parameters(tmp_path)["methods"]) - {"cox"}
    assert "the published results of robustsurv" in " ".join(printed.split())


def test_an_install_from_git_has_the_same_keys_and_writes_the_same_tables(source, from_wheel, tmp_path):
    user = install(f"git+{source.folder.as_uri()}", tmp_path)
    shutil.copytree(from_wheel / "my output", user / "my output")
    shutil.rmtree(user / "my output/results/store/tables")
    assert "1 job to run: 1 tables." in user.run(*QUICK)
    assert user.files("my output/results") == from_wheel.files("my output/results")


def test_the_example_project_adds_a_model_a_loss_and_a_defence(from_wheel, tmp_path):
    example = shutil.copytree(ROOT / "examples/plugin", tmp_path / "plugin")
    assert sum(len(file.read_text().splitlines()) for file in example.glob("*.*")) < 80
    # The margin below is for the ball, in which an undefended model has the most to lose.
    with (example / "params.yaml").open("a") as parameters:
        parameters.write("threat: {category_changes: null}\n")
    own = Project(example, programs=from_wheel.programs)
    own.run("robustsurv", "init")
    assert "train" in own.run("snakemake", "--rulegraph")
    own.run("dvc", "repro")
    scores = (
        own.scores().query("metric == 'concordance'").groupby(["attack", "eps", "method"])["value"].mean()
    )
    assert scores["strongest", 0].min() > 0.55
    for defended in ("mine_sawar", "my_loss"):
        assert scores["certified", 0.5, defended] > scores["strongest", 0.5, "mine"] + 0.1
    assert scores["certified", 0.1, "my_defence"] > 0
    assert "corrected by a small tanh network" in (own / "results/report.html").read_text()
    assert own.jobs_of("snakemake") == set()


def test_init_lays_out_a_project_in_which_dvc_records_the_results(from_wheel, tmp_path):
    own = Project(tmp_path / "my study", programs=from_wheel.programs)
    from_wheel.run("robustsurv", "init", str(own.folder))
    for name in ("data", "results"):
        shutil.copytree(from_wheel / "my output" / name, own / name)
    (own / "params.yaml").write_text(json.dumps(read_parameters(own.folder, "quick")))
    assert own.jobs_of("dvc", "repro") == set()
    own.commit()

    # Git and DVC together hold every file of the results: nothing has to run after a checkout.
    before = own.files()
    own.clear()
    own.run("git", "checkout", "--quiet", ".")
    own.run("dvc", "checkout")
    assert own.files() == before
