"""The LaTeX leaderboard as pdflatex sets it, and the figures as PDF."""

import re
from pathlib import Path

import numpy as np
import pytest
from report.browser import pdf_text, run_program
from report.examples import HOSTILE, falling, made_up_run, report_spec, write_inputs
from summary.runs import made_up, noisy

from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.leaderboard_files import write_leaderboard
from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.standings import standings
from robustsurv.pages.sheet import house_style
from robustsurv.report.build import write_pdfs
from robustsurv.report.frontier import Frontier
from robustsurv.report.run import ReportedRun

BRACKET = ["strongest", "certified"]
COLUMNS = [
    Setting.average("certified", 0.5),
    Setting("clean", 0.0),
    *(Setting(a, 0.5) for a in BRACKET[::-1]),
]


def compiled(results, folder):
    """The text of the one page, which holds all that TeX set."""
    write_leaderboard(results, folder)
    options = ["-halt-on-error", "-interaction=batchmode", "-no-shell-escape", f"-output-directory={folder}"]
    run_program("pdflatex", *options, folder / "leaderboard.tex")
    assert not re.search("Overfull|Missing character", (folder / "leaderboard.log").read_text("latin-1"))
    text = pdf_text(folder / "leaderboard.pdf", "-raw")
    assert text.count("\f") == 1
    return text


def rows_of(results, metric):
    """Each method's row as the page should have it, without spaces."""
    boards = [leaderboard(results, setting, metric).set_index("method") for setting in COLUMNS]
    cell = "{mean:.3f}[{low:.3f},{high:.3f}]".format_map
    return {name: "".join(cell(board.loc[name]) for board in boards) for name in results.methods}


@pytest.mark.browser
@pytest.mark.parametrize(("count", "metrics"), [(16, ["concordance", "ibs", "auc"]), (150, ["concordance"])])
def test_the_leaderboard_is_one_page_with_every_mean_and_interval(tmp_path, count, metrics):
    methods = [f"m{index}x" for index in range(count)]
    results = made_up(methods=methods, attacks=BRACKET, metrics=["concordance", "ibs", "auc"])
    text = "".join(compiled(results, tmp_path).split())
    for metric in metrics:
        assert [name for name, row in rows_of(results, metric).items() if name + row not in text] == []
    assert ("forlackofroom:IntegratedBrierscoreandTime-dependentAUC" in text) == (count == 150)


@pytest.mark.browser
def test_awkward_names_stay_text_and_awkward_scores_are_set(tmp_path):
    def values(rows):
        scores = -noisy(rows).mask(rows["method"] == "[1]", np.inf).mask(rows["method"] == "*b", 1e30)
        return scores.mask((rows["method"] == HOSTILE) & (rows["eps"] > 0))

    names = [r"\input{x}", "a&b%c#d$e", "[1]", "*b", "x--y", "Müller 中😀", HOSTILE, "w" * 9000]
    own = {"gain": (r"Gain } <b> $x^2$ ~ \end{document}", True)}
    results = made_up(
        values, own, methods=names, faults=[HOSTILE, "site_bias"], attacks=BRACKET, metrics=["gain"]
    )
    text = compiled(results, tmp_path)
    for shown in (
        *names[:5],
        "(U+4E2D)(U+1F600)",
        r"Gain } <b> $x",
        r"\end{document}",
        "∞",
        "\u22121.0·1030",
    ):
        assert shown.replace(" ", "") in text.replace(" ", "")


def test_the_best_of_each_column_is_bold_and_a_tie_of_all_is_not(tmp_path):
    write_leaderboard(made_up_run(falling, metrics=["concordance"]), tmp_path)
    lines = (tmp_path / "leaderboard.tex").read_text().splitlines()
    rows = [line.split(" & ") for line in lines if line.startswith(("sawar", "cox", "baseline"))]
    bold = {name: [r"\textbf" in cell for cell in cells[:4]] for name, *cells in rows}
    assert bold == {"sawar": [True, False, True, True], "cox": [False] * 4, "baseline": [False] * 4}


@pytest.fixture(scope="module")
def spec(tmp_path_factory, description):
    run = made_up_run(datasets=[HOSTILE], metrics=["concordance"], attacks=BRACKET)
    return report_spec(write_inputs(tmp_path_factory.mktemp("inputs"), run, description))


@pytest.fixture(scope="module")
def pdfs(tmp_path_factory, spec):
    write_pdfs(spec, folder := tmp_path_factory.mktemp("pdfs"))
    return folder / "figures"


def test_every_figure_has_a_pdf_with_the_same_bytes_each_time(pdfs, spec):
    files = {path.relative_to(pdfs): path.read_bytes() for path in pdfs.rglob("*.*")}
    assert {path.stem for path in files} == {
        *("survival_bands", "survival_spread", "max_hazard_curves", "calibration", "columns"),
        *(f"{kind}_concordance" for kind in ("bracket", "score", "leaderboard", "critical_difference")),
        *("clean", "certified_average", "certified_0.5", "strongest_0.5", *BRACKET),
    }
    for content in files.values():
        assert content.startswith(b"%PDF") and b"Type3" not in content and b"CreationDate" not in content
    # That every drawing repeats is tested on the SVG files. This one has a whole sheet, and tiles alone.
    run = ReportedRun.gather(spec)
    with house_style("pdf"):
        again = Frontier(run, standings(run, "concordance")).drawing().files
    assert len(again) == 3 and all(files[Path(name)] == content for name, content in again.items())


@pytest.mark.browser
def test_a_diagram_by_itself_holds_nothing_of_its_neighbours(pdfs):
    text = pdf_text(pdfs / "critical_difference_concordance/certified_average.pdf")
    assert "sawar 1.0" in text and "3.0 baseline" in text
    assert text.count("eps") == text.count("sawar") == text.count("\f") == 1
    (curves,) = pdfs.glob("*/score_concordance/strongest.pdf")
    assert {"strongest", "baseline", "sawar", "cox"} <= set(pdf_text(curves).split())
    assert "certified" not in pdf_text(curves)
    (bands,) = pdfs.glob("*/survival_bands.pdf")
    assert pdf_text(bands).count("Time") == 3
