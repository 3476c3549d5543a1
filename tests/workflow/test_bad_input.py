"""Bad parameters are refused before any job starts, with the key and the nearest valid value."""

import os
import subprocess
import sys

import pytest

from robustsurv.benchmark.parameters import read_parameters
from robustsurv.cli import main


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set seed=2", 'unknown key "seed". Did you mean "seeds"?'),
        ("--set training.epoch=2", 'training: unknown key "epoch". Did you mean "epochs"?'),
        ("--set datasets=[zink]", 'datasets: unknown dataset "zink". Did you mean "zinc"?'),
        ("--set methods=[sawa]", 'methods: unknown method "sawa". Did you mean "sawar"?'),
        ("--set eps=[0,-0.1]", "eps: -0.1 is too small. The nearest valid value is 0."),
        ("--set methods=[cox,cox]", 'methods: "cox" is listed twice.'),
        ("--set seeds", "--set seeds: write KEY=VALUE"),
        ("--set eps=[0,", "--set eps=[0, is not valid YAML"),
        ("--name tables --set seeds=1", '"tables" cannot name a folder'),
        ("--name ../up --set seeds=1", '"../up" cannot name a folder'),
        ("--name mine --set seeds=1", "Run `robustsurv init` here"),
        ("--name mine --set seeds=1 --dir out", "does not go with --dir"),
        ("--preset quik", 'unknown preset "quik". Did you mean "quick"?'),
        ("--profile slurm-cp", 'unknown profile "slurm-cp". Did you mean "slurm-cpu"?'),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(arguments, message, capsys, tmp_path):
    assert main(["benchmark", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seeds: 2\ntraining:\n  epochs: 1\n  epochs: 2\n", 'line 4: the key "epochs" is given twice'),
        (b"seeds: [2\n", "is not valid YAML"),
        (b"seeds: \xff\n", "is not valid YAML"),
        (b"", "must hold keys and values"),
    ],
)
def test_a_bad_params_file_is_named(content, message, capsys, tmp_path):
    (tmp_path / "params.yaml").write_bytes(content)
    assert main(["benchmark"]) == 2
    said = capsys.readouterr().err
    assert "params.yaml" in said and message in said


def test_an_unknown_study_is_refused(capsys):
    assert main(["studies", "shfit"]) == 2
    assert 'unknown study "shfit". Did you mean "shift"?' in capsys.readouterr().err


def test_numbers_are_read_as_dvc_writes_them(tmp_path):
    parameters = read_parameters(tmp_path, settings=["per_method.cox.options.alpha=1e-05"])
    assert parameters["per_method"]["cox"]["options"]["alpha"] == 0.00001


@pytest.mark.xdist_group("workflow")
def test_an_unknown_option_of_a_model_is_refused_before_any_job(project, built):
    assert project.benchmark("--set", "per_method.cox.options.alpah=1", status=2) == set()
    assert project.said.count("\n") == 1 and 'unknown option "alpah". Did you mean "alpha"?' in project.said
    assert project.files() == built.files()


def test_help_and_planning_import_nothing_slow():
    script = """
import contextlib, sys
from robustsurv.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert "pydantic" not in sys.modules
assert main(["benchmark", "--dry-run"]) == 0
assert not {"numpy", "pandas", "snakemake", "dvc", "torch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_closed_pipe_ends_a_command_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "robustsurv", "prune", "--all", "--dry-run", "--dir", tmp_path]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")
