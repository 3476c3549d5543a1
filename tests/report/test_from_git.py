"""`robustsurv report` in a fresh clone, which has no metrics.parquet and no store."""

from summary.runs import written
from summary.with_faults import with_faults

from robustsurv.benchmark.summary.results import ALL_FAULTS, Setting
from robustsurv.cli import main
from robustsurv.pages.tables import number


def test_it_draws_both_boards_and_leaves_gits_files_as_they_are(tmp_path, monkeypatch, capsys):
    run = with_faults(datasets=["a"], methods=["baseline", "cox"], metrics=["concordance"])
    results = written(run, tmp_path / "results")
    (results / "metrics.parquet").unlink()
    before = {file: file.read_bytes() for file in results.rglob("*") if file.is_file()}
    monkeypatch.chdir(tmp_path)
    assert main(["report"]) == 0
    assert all(file.read_bytes() == content for file, content in before.items())
    new = {file.relative_to(results).parts[0] for file in results.rglob("*.*") if file not in before}
    assert new == {"report.html", "figures"}
    page = (results / "report.html").read_text()
    for setting in (Setting.average("certified", 0.5), Setting(ALL_FAULTS, 1)):
        assert number(run.values(setting, "concordance")[:, 1].mean()) in page
    assert "Of the 4 eps that were scored, 3 are at hand" in page
    assert not any(words in page for words in ("incomplete", "The job failed", "interpolated"))

    assert main(["report", "--out", "results/tables"]) == 2
    assert "holds other files" in capsys.readouterr().err
