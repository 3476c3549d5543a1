"""The commit that the page names."""

import subprocess

import pytest

from robustsurv.benchmark.keys import locate, read_source
from robustsurv.report import commit
from robustsurv.report.commit import commit_sentences


@pytest.fixture
def git(tmp_path, monkeypatch):
    """In a new repository, which stands for the one that holds the package."""

    def run(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    (tmp_path / "package").mkdir()
    (tmp_path / "package/code.py").write_text("one = 1")
    monkeypatch.setattr(commit, "PACKAGE", tmp_path / "package")
    monkeypatch.setattr(commit, "WORKFLOW", tmp_path)
    run("init")
    return run


def test_it_is_the_last_to_change_the_code_and_edits_are_admitted(git, tmp_path):
    git("commit", "--allow-empty", "-m", "A project that does not track the package")
    assert commit_sentences({}) == []
    git("add", ".")
    git("commit", "-m", "Code")
    sentences = commit_sentences({})
    assert sentences[0].endswith(f"commit {git('rev-parse', 'HEAD')[:10]}.")
    (tmp_path / "package/published").mkdir()
    for name in ("results.csv", "package/published/scores_default.json.xz"):
        (tmp_path / name).write_text("1")
    git("add", ".")
    git("commit", "-m", "Results")
    assert commit_sentences({}) == sentences
    (tmp_path / "package/code.py").write_text("one = 2")
    assert "changes that were not committed" in commit_sentences({})[0]


def test_it_is_not_given_as_the_source_of_scores_from_other_code(git):
    git("add", ".")
    git("commit", "-m", "Code")
    module = "robustsurv.errors"
    same = {module: read_source(locate(module, None).file, module).meaning, "a_plug_in": "1"}
    assert "from the same code" in commit_sentences(same)[1]
    assert "differs in 2 modules" in commit_sentences({module: "1", "robustsurv.gone": "1"})[1]
