"""`robustsurv.assess`, its folder, and the fits that the command keeps."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from full_disk import files_up_to
from pandas.testing import assert_frame_equal

from robustsurv import Threat, assess, load, open_run
from robustsurv.assessment import cross_validation, fit_cache
from robustsurv.assessment.assessed import read_assessed
from robustsurv.assessment.page import folder
from robustsurv.cli import main
from robustsurv.data.files.questions import DoubtError
from robustsurv.errors import InputError, RobustSurvError, UndefinedError, UnsupportedError
from robustsurv.models import Cox

QUICK = {"time": "months", "event": "died", "methods": ["cox"], "folds": 3}
COMMAND = ["assess", "cohort.csv", "--time", "months", "--event", "died", "--dir", "."]
COMMAND += ["--set", "methods=[cox]", "assessment.folds=3", "per_method.cox.options.alpha=1"]
# What version 0.2.0 wrote for the `frame`, with these options, less the jobs that no reader opens.
RELEASED = Path(__file__).with_name("assessment_0_2.zip")
AS_RELEASED = {"tolerance": {"creatinine": "10%"}, "by": "sex", "threshold": 0.3}
WILD = {"model": "exponential", "options": {"learning_rate": 1e30}}
LAB = """
import os
from pathlib import Path

from lab_settings import SCALE
from robustsurv.models import Cox

class Tuned(Cox):
    def _fit_one(self, split, seed):
        assert SCALE and Path("weights.txt").read_text()
        return super()._fit_one(split, seed)

class Deadly(Cox):
    def _fit_one(self, split, seed):
        if os.getpid() != int(Path("weights.txt").read_text()):
            os._exit(1)
        return super()._fit_one(split, seed)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def found():
    rows = pd.read_csv(Path(__file__).parents[2] / "examples/cohort.csv").head(120)
    return assess(rows, **QUICK, **AS_RELEASED)


@pytest.fixture
def fitted(monkeypatch):
    """The method of each fit that is made."""
    methods, fit = [], cross_validation.fit_on_all_rows
    monkeypatch.setattr(
        cross_validation, "fit_on_all_rows", lambda own, *rest: methods.append(own.method) or fit(own, *rest)
    )
    return methods


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of what is fitted and kept: the page is the findings' summary, without figures."""
    monkeypatch.setattr(folder, "render_page", lambda findings, *_, **__: repr(findings))


@pytest.fixture
def lab(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in {"own_lab.py": LAB, "lab_settings.py": "SCALE = 1", "weights.txt": os.getpid()}.items():
        Path(name).write_text(str(text))
    yield
    for name in ("own_lab", "lab_settings"):
        sys.modules.pop(name, None)


def published():
    files = [Path("assessment.json"), *Path("results").rglob("*")]
    return {path.as_posix(): path.read_bytes() for path in files if path.is_file()}


def assert_alike(first, second):
    assert_frame_equal(first.X, second.X)
    assert_frame_equal(first.by, second.by)
    assert_frame_equal(first.candidates, second.candidates, atol=1e-6)
    for name in ("y", "patient", "fold"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    np.testing.assert_allclose(first.held_out_survival, second.held_out_survival, atol=1e-6)
    np.testing.assert_allclose(first.model.predict(first.X), second.model.predict(first.X), atol=1e-5)
    for name in ("dropped", "spellings", "horizon", "threshold", "time_unit", "outcome", "threat", "fits"):
        assert getattr(first, name) == getattr(second, name), name
    assert first.model.assessment_ == second.model.assessment_


def test_it_works_in_memory_and_shows_itself(found):
    assert list(Path().iterdir()) == [] and found.model.assessment_.threat == found.threat
    assert repr(found).startswith('Cox model in the cohort. The risk of "died" within 60 months')
    assert len(repr(found).splitlines()) < 25 and "How the model was chosen" in found._repr_html_()


def test_a_file_and_any_dataframe_give_the_same(found, frame, write):
    for source in (write(frame), pl.from_pandas(frame)):
        assert_alike(assess(source, **QUICK, **AS_RELEASED), found)


def test_its_folder_holds_what_a_reader_needs_and_opens_whole(found):
    Path(".gitignore").write_text("/logs/\n*.bak")
    found.ask(at=12).write(".")
    assert found.write(".") == Path("results/report.html")
    added = ["/data/store/", "/.snakemake/", "/results/store/", "/results/model"]
    assert Path(".gitignore").read_text().splitlines() == ["/logs/", "*.bak", *added]
    names = [
        "equation.yaml",
        "figures",
        "findings.json",
        "model",
        "recommendation.json",
        "report.html",
        "store",
        "tables",
    ]
    assert (
        sorted(path.name for path in Path("results").iterdir()) == names
        and len(list(Path("results/store").glob("*/*"))) == 1
    )
    opened = read_assessed(".")
    assert_alike(opened, found)
    assert repr(opened) == repr(found) and load("results/model").time_unit_ == "months"
    with pytest.raises(UnsupportedError, match="Ask the result of assess"):
        opened.ask(at=12)
    with pytest.raises(InputError, match="read_assessed, or assess with --tables"):
        open_run(".")
    next(Path("results/store").rglob("rows.parquet")).write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        read_assessed(".")


def test_a_full_disk_leaves_the_earlier_assessment(found):
    found.write(".")
    before, later = published(), found.ask(at=12)
    with files_up_to(30_000), pytest.raises(OSError, match="too large"):
        later.write(".")
    assert published() == before


def test_another_question_trains_nothing_and_leaves_the_first_answer(found, frame, fitted):
    question = {"at": 24, "threshold": None, "by": ["stage"], "outcome_name": "death"}
    later = found.ask(**question)
    assert not fitted and found.model.outcome_name is None and list(found.by) == ["sex"]
    fresh = assess(frame, **QUICK, **AS_RELEASED | question)
    assert repr(later) == repr(fresh)
    assert_alike(later, fresh)
    assert sorted(fitted) == ["cox"] * 7 + ["kaplan_meier"] * 6
    for changes, message in (({"tolerance": {}}, "call assess again"), ({"at": 1e4}, "at=10000: nobody is")):
        with pytest.raises(InputError, match=message):
            found.ask(**changes)


def test_subgroups_are_not_taken_from_a_file_that_has_changed(frame, write):
    first = assess(write(frame), **QUICK)
    write(frame[::-1])
    with pytest.raises(InputError, match="has changed since it was assessed"):
        first.ask(by="sex")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerence": {"age": 1}}, 'Did you mean "tolerance"'),
        ({"tolerance": {"sex": 1}}, "is a category.*category_changes=1"),
        ({"tolerance": 1}, "must be a dictionary"),
        ({"threat": Threat(eps=0.1, tolerance={"age": 1})}, "Give one of them"),
        ({"threshold": 20}, "threshold"),
        ({"at": -1}, "at: "),
        ({"cores": 0}, "cores must be"),
        ({"methods": "coxx"}, 'Did you mean "cox"'),
        ({"per_method": {"cox": {"options": {"alpah": 1}}}}, 'Did you mean "alpha"'),
        ({"per_method": {"cox": {"options": {"alpha": np.ones(2)}}}}, "takes numbers, text and lists"),
        ({"event": None}, "say which column holds the event"),
    ],
)
def test_mistakes_are_worded_as_keywords_before_any_fit(frame, write, fitted, options, message):
    for source in (frame, write(frame)):
        with pytest.raises(InputError, match=message) as raised:
            assess(source, **QUICK | options)
        assert "--" not in str(raised.value) and not fitted


def test_a_doubt_is_answered_by_keywords_and_a_whole_threat_is_taken(frame):
    coded, threat = frame.assign(died=frame["died"] + 1), Threat(eps=0.2, fixed=["age"], category_changes=1)
    with pytest.raises(DoubtError, match="event_values") as raised:
        assess(coded, **QUICK)
    assert assess(coded, **QUICK, **raised.value.likeliest, threat=threat).threat == threat


def test_a_failed_candidate_is_named_and_left_out(frame):
    with pytest.warns(RuntimeWarning, match="wild could not be fitted.*diverged"):
        partial = assess(frame, **QUICK | {"methods": ["cox", "wild"]}, per_method={"wild": WILD})
    assert partial.method == "cox" and list(partial.failures) == ["wild"]
    assert list(partial.recommendation["not_considered"]) == ["wild"] and "gave no scores" in repr(partial)
    with pytest.raises(UndefinedError, match=r"could not be fitted.\nwild: "):
        assess(frame, **QUICK | {"methods": ["wild"]}, per_method={"wild": WILD})


def test_a_winner_that_fails_on_all_rows_gives_way(frame, monkeypatch):
    fit = Cox.fit_splits
    monkeypatch.setattr(
        Cox, "fit_splits", lambda self, s, k: 1 / 0 if len(s[0].train) == 120 else fit(self, s, k)
    )
    with pytest.warns(RuntimeWarning, match="cox could not be fitted.*ZeroDivisionError at .*, line"):
        assert assess(frame, **QUICK | {"methods": ["cox", "kaplan_meier"]}).method == "kaplan_meier"


def test_workers_change_no_result_and_the_death_of_one_is_an_error(frame, lab, monkeypatch, fitted):
    own = {"mine": {"model": "own_lab:Tuned"}, "baseline": {"options": {"epochs": 2}}}
    own["boosting"] = {"options": {"n_estimators": 5}}
    options = QUICK | {"methods": list(own), "per_method": own, "tolerance": {"age": 1}}
    alone, made = assess(frame, **options, cores=1), len(fitted)
    monkeypatch.setattr(cross_validation, "_WORK_ASKED", 1e-9)
    shared = assess(frame, **options, cores=2)
    assert len(fitted) - made < made and shared.recommendation == alone.recommendation
    np.testing.assert_array_equal(shared.held_out_survival, alone.held_out_survival)
    with pytest.raises(RobustSurvError, match="perhaps for lack of memory"):
        assess(
            frame, **QUICK | {"methods": ["mine"]}, per_method={"mine": {"model": "own_lab:Deadly"}}, cores=2
        )


@pytest.mark.usefixtures("undrawn")
def test_the_command_trains_again_only_what_a_change_outdates(frame, write, fitted, monkeypatch, capsys):
    def trains(*options):
        fitted.clear()
        assert main([*COMMAND, *options]) == 0
        return set(fitted)

    write(frame)
    assert trains() == {"cox", "kaplan_meier"}
    before = published()
    assert not trains("--at", "24", "--threshold", "0.3", "--by", "sex", "--tolerance", "age=1")
    assert read_assessed(".").horizon == 24 and "fits are kept" in capsys.readouterr().err
    next(Path(".snakemake").rglob("cox.*/without-0.safetensors")).write_bytes(b"damaged")
    assert trains() == {"cox"} and len(fitted) == 1 and published() == before
    assert trains("--set", "per_method.cox.options.alpha=2") == {"cox"}
    assert len(list(Path(".snakemake").rglob("cox.*"))) == 1

    def would_train(*options):
        capsys.readouterr()
        trains("--set", "per_method.cox.options.alpha=2", "--dry-run", *options)
        return "12 fits to make, of kaplan_meier and cox." in capsys.readouterr().err

    assert (
        not would_train()
        and would_train("--missing", "age=999")
        and would_train("--set", "data.scale=minmax")
    )
    with monkeypatch.context() as patch:
        patch.setattr(fit_cache, "_PACKAGE", Path(shutil.copytree(fit_cache._PACKAGE, "copy")))
        assert not would_train()
        Path("copy/survival/cox.py").write_text("edited")
        assert would_train()
    write(frame.assign(age=frame["age"].mask(frame.index == 5, 61.5)))
    assert would_train()


@pytest.mark.usefixtures("undrawn")
def test_the_command_trains_a_plug_in_again_when_what_it_read_has_changed(frame, write, lab, capsys):
    write(frame)
    command = [*COMMAND, "methods=[mine]", 'per_method.mine.model="own_lab:Tuned"']
    assert main(command) == 0 and type(read_assessed(".", plugins=True).model).__name__ == "Tuned"
    for name in ("own_lab.py", "lab_settings.py", "weights.txt", None):
        path = Path(name or "assessment.json")
        text = path.read_text()
        path.write_text(f"{text}\n")
        capsys.readouterr()
        assert main([*command, "--dry-run"]) == 0
        assert ("6 fits to make, of mine." if name else "fits are kept") in capsys.readouterr().err
        path.write_text(text)


@pytest.mark.usefixtures("undrawn")
def test_a_failure_or_ctrl_c_leaves_the_earlier_assessment(frame, write, monkeypatch, capsys):
    write(frame)
    wild = [*COMMAND, "methods=[cox,wild]", f"per_method.wild={json.dumps(WILD)}"]
    assert main(wild) == 1 and "wild could not be fitted" in capsys.readouterr().err
    before = published()
    assert main([*wild, "--at", "12"]) == 1 and "still holds the earlier" in capsys.readouterr().err

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(cross_validation, "fit_on_all_rows", interrupt)
    assert main([*COMMAND, "--drop", "age"]) == 130 and published() == before


def test_a_folder_of_the_release_opens_whole_and_the_command_replaces_it(found, frame, write):
    zipfile.ZipFile(RELEASED).extractall()
    released = read_assessed(".")
    assert_alike(released, found)
    assert released.cohort_name == "small.csv" and len(released.effects()) == len(found.effects())
    scores = (each.findings.performance.scores["concordance"].value for each in (released, found))
    assert next(scores) == pytest.approx(next(scores)) and repr(released).startswith("Cox model in small.csv")
    released.write("copy")
    assert_alike(read_assessed("copy"), released)
    with pytest.raises(InputError, match="tables of an earlier assessment"):
        found.write(".")
    Path("results/tables/mine.txt").write_text("notes")
    write(frame)
    assert main([*COMMAND, "--at", "12"]) == 0 and read_assessed(".").horizon == 12
    left = {name for name in published() if "store" not in name and name.startswith("results")}
    names = ("findings.json", "model", "recommendation.json", "report.html", "tables/mine.txt")
    beside = json.loads(Path("results/findings.json").read_bytes())["files"]
    assert left == {f"results/{name}" for name in (*names, *beside)} and "tables/scores.csv" in beside
