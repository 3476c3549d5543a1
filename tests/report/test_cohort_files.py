"""The files beside a cohort's page: what they hold, and that they never cost a user their own."""

import io
import json
import re
import shutil
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from numpy.testing import assert_allclose
from report.browser import pdf_text, run_program

import robustsurv
from robustsurv.assessment.development import WrittenEquation
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.page import plots, survival, words
from robustsurv.assessment.page.exports import Exports, file_stem
from robustsurv.assessment.page.folder import read_record, render_page
from robustsurv.assessment.page.tables import PageTable, cell, count, number
from robustsurv.assessment.performance import performance
from robustsurv.assessment.sample import Score
from robustsurv.cli import main
from robustsurv.errors import InputError
from robustsurv.outcomes import Outcomes
from robustsurv.pages.sheet import house_style

pytestmark = pytest.mark.xdist_group("cohort files")

SITE, LEVELS = "../Site: Ä/b", ["=1+1", "<b>x</b> & y"]
WIDE = [f"x{number}" for number in range(26)]


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(160, len(WIDE))).round(2), columns=WIDE)
    years = generator.exponential(4 * np.exp(-table["x0"])).round(3) + 0.001
    table["x1"], table[SITE] = table["x1"].mask(table.index < 5), LEVELS * 80
    table["arm"] = generator.choice([-1, 0, 1], 160)
    return table.assign(years=years, died=1 * (generator.random(160) < 0.8))


@pytest.fixture(scope="module")
def validated(table):
    risk = " + ".join(["x0", "0.1 * arm", *(f"0.01 * {name}" for name in WIDE[1:])])
    model = robustsurv.from_equation({"risk": risk, "baseline_survival": {3: 0.5}, "if_missing": {"x1": 0}})
    asked = {"at": 3, "threshold": 0.4, "by": [SITE], "tolerance": dict.fromkeys(WIDE, 0.1)}
    return robustsurv.validate(model, table, time="years", event="died", **asked)


@pytest.fixture(scope="module")
def written(validated, tmp_path_factory):
    return robustsurv.write_validation(validated, tmp_path_factory.mktemp("validation")).parent


@pytest.fixture(scope="module")
def assessed(table):
    asked = {"at": 3, "threshold": 0.4, "uncertainty": {"x0": "sd:0.2", "x1": "sd:0.2"}, "folds": 3}
    asked |= {"methods": ["cox"], "per_method": {"cox": {"options": {"alpha": 1}}}}
    return robustsurv.assess(table[["x0", "x1", "years", "died"]], time="years", event="died", **asked)


@pytest.fixture(scope="module")
def results(assessed, tmp_path_factory):
    return assessed.write(tmp_path_factory.mktemp("assessment")).parent


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "again")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def without_subgroups(findings):
    return replace(findings, performance=replace(findings.performance, subgroups=()))


@pytest.mark.parametrize("which", ["written", "results"])
def test_no_table_or_figure_of_the_page_lacks_its_file(request, which):
    folder = request.getfixturevalue(which)
    page = (folder / "report.html").read_text("utf-8")
    # These hold further rows of a table, and a wide table's parts for printing.
    page = re.sub(r'(?s)<details>.*?</details>|<div class="on-paper">.*?</div></div>', "", page)
    _, *parts = re.split(r'(?=<table|<figure|<div class="bar")', page)
    link = partial(re.findall, r'class="save file" href="([^"]+)"')
    for part in parts:
        wanted = {"svg", "pdf"} if part.startswith("<figure") else {"csv"}
        assert wanted <= {name[-3:] for name in link(part)}, part[:300]
    files = {name for name in contents(folder) if name.startswith(("figures/", "tables/"))}
    assert sorted(map(unquote, link(page))) == sorted(files) and len(parts) > 10
    assert {"figures/kaplan-meier.pdf", "figures/calibration.svg", "tables/scores.csv"} <= files


def test_the_tables_hold_the_findings_as_numbers(validated, written):
    scores = pd.read_csv(written / "tables/scores.csv").set_index("Score")
    for label, name, scale in (
        ("AUC", "auc", 1),
        ("ICI", "ici", 100),
        ("Net benefit at 40%", "net_benefit", 100),
    ):
        own = validated.performance.scores[name]
        found = scores.loc[label, ["Value", "Value low", "Value high"]].astype(float) / scale
        assert_allclose(found, [own.value, own.low, own.high], rtol=1e-5)
    assert scores.loc[["Scaled Brier", "ICI"], "Value unit"].tolist() == ["%", "percentage points"]
    groups = pd.read_csv(written / "tables/calibration-by-site-ä-b.csv")
    assert groups["Group"].tolist() == ["<b>x</b> & y", "'=1+1"]
    lows = [100 * group.observed_risk.low for group in validated.performance.subgroups]
    assert_allclose(groups["Observed low (%)"], lows, rtol=1e-5)
    biases = pd.read_csv(written / "tables/error-biases.csv")
    assert "The other" in (written / "report.html").read_text("utf-8")
    assert biases["Bias"][1:].tolist() == [0.1, -0.1] * len(WIDE) and set(biases["Input"][1:]) == set(WIDE)
    described = pd.read_csv(written / "tables/cohort-description.csv")
    assert described["Input"][:3].tolist() == ["arm"] * 3 and described["Level"][0] == "-1"
    assert described["Count"][:3].sum() == 160 and described["Median"].notna().sum() == len(WIDE)


def test_no_number_is_exported_as_text(written, results):
    for path in (*written.glob("tables/*"), *results.glob("tables/*")):
        words = pd.read_csv(path).select_dtypes(exclude="number").drop(columns="Level", errors="ignore")
        texts = words.stack().astype(str)
        assert not texts.str.fullmatch(r"(?=.*\d)'?[-+±\d\s.,%()\N{EN DASH}to]+").any(), path.name


def test_a_cell_gives_its_columns_and_its_unit():
    exports = Exports()
    rows = [
        [Markup("<b>{}</b>").format("a<b"), count(12_345_678), cell(Score(-0.012345678), words.percent), "x"],
        ["@b", number(None, str), cell(Score(0.5, 0.25, 0.75), words.percent), ""],
    ]
    exports.table("A name", PageTable(["", "Rows", "Risk", "Rows"], rows))
    assert exports.files["tables/a-name.csv"].decode().splitlines() == [
        ",Rows,Risk (%),Risk low (%),Risk high (%),Rows 2",
        "a<b,12345678,-1.23457,,,x",
        "'@b,,50,25,75,",
    ]


def test_names_are_safe_and_distinct_whatever_the_columns_are():
    stems = []
    for column in ("Sex", "sex", "sex?", "../..", "\0", "性别", "x" * 999, "x" * 998, "a\udcff\nb"):
        stems.append(file_stem(column, stems))
    long = "x" * 60
    assert stems == ["sex", "sex-2", "sex-3", "unnamed", "unnamed-2", "性别", long, f"{long}-2", "a-b"]


def test_the_plot_and_its_tables_give_the_same_numbers_at_risk(assessed, results):
    high, time = 1 - assessed.held_out_survival >= 0.4, assessed.y["time"]
    ticks = assessed.findings.performance.observed_curves.ticks
    counts = [[(time[rows] >= tick).sum() for tick in ticks] for rows in (~high, high)]
    assert pd.read_csv(results / "tables/numbers-at-risk.csv", index_col=0).to_numpy().tolist() == counts
    drawn = " ".join(re.findall(">([^<]+)</text>", (results / "figures/kaplan-meier.svg").read_text()))
    for label, row in zip(("Under 40%", "40% or more"), counts, strict=True):
        assert f"{label} {' '.join(map(str, row))}" in drawn
    curve = pd.read_csv(results / "tables/kaplan-meier.csv").set_index(["Predicted risk", "Time (years)"])
    risk = performance(assessed.y[high], np.full(high.sum(), 0.5), 3).observed_risk
    found = curve.loc[("40% or more", 3), ["Survival (%)", "Survival high (%)", "Survival low (%)"]]
    assert_allclose(1 - found / 100, [risk.value, risk.low, risk.high], rtol=1e-4)


def test_competing_causes_give_an_incidence_and_an_earlier_record_no_curve(validated, table):
    y = Outcomes.of_codes(table["years"].to_numpy(), (table["died"] * (1 + table.index % 2)).to_numpy(), 1)
    measured, exports = performance(y, np.full(160, 0.2), 3, cause=1), Exports()
    render_page(replace(validated, performance=measured, competing="transplant"), exports=exports)
    curve = pd.read_csv(
        io.BytesIO(exports.files["tables/cumulative-incidence.csv"]), index_col="Time (years)"
    )
    assert curve.loc[3, "Cumulative incidence (%)"] == pytest.approx(100 * measured.observed_risk.value, 1e-5)
    assert b"All patients" in exports.files["figures/cumulative-incidence.svg"]
    record = without_subgroups(validated).as_json()
    del record["observed_curves"]
    assert "#survival" not in render_page(Findings.from_json(record))


@pytest.mark.usefixtures("real_pdfs")
def test_a_pdf_embeds_truetype_and_has_the_same_bytes_each_time(validated):
    with house_style("both"):
        first, again = (survival.plot(validated, validated.performance.observed_curves) for _ in range(2))
    pdf = first.files["kaplan-meier.pdf"]
    assert first.files == again.files and pdf.startswith(b"%PDF")
    assert b"FontFile2" in pdf and b"Type3" not in pdf and b"CreationDate" not in pdf


@pytest.mark.browser
@pytest.mark.usefixtures("real_pdfs")
def test_a_pdf_shows_each_tile_as_if_it_had_its_own_axes_and_cuts_no_word(validated, tmp_path):
    from matplotlib.image import imread

    long = replace(validated, outcome="a first admission to hospital for heart failure, or death " * 2)
    parts, images = {group.label: group for group in long.performance.subgroups}, []
    for form in ("both", "pdf"):
        with house_style(form):
            (tmp_path / "a.pdf").write_bytes(plots.decision_curves(long, "a.svg", parts).files["a.pdf"])
        run_program("pdftoppm", "-png", "-r", "72", "-singlefile", tmp_path / "a.pdf", tmp_path / "a")
        images.append(imread(tmp_path / "a.png"))
    assert np.abs(images[0] - images[1][-len(images[0]) :]).mean() < 0.002
    for path in robustsurv.write_validation(long, tmp_path / "v").parent.glob("figures/*.pdf"):
        boxes = pdf_text(path, "-bbox")
        width, height = map(float, re.search(r'width="([\d.]+)" height="([\d.]+)"', boxes).groups())
        for axis, size in (("x", width), ("y", height)):
            ends = [float(end) for end in re.findall(rf'{axis}M..="([-\d.]+)"', boxes)]
            assert min(ends) >= 0 and max(ends) <= size, path.name


def test_a_later_run_removes_its_stale_files_and_none_of_a_users(validated, folder):
    mine = ["equation.yaml", "figures/mine.svg", "tables/mine.csv", "tables/scores-by-site-ä-b.csv"]
    for name in mine:
        (folder / name).write_text("mine")
    record = json.loads((folder / "validation.json").read_bytes())
    outside = shutil.copy(folder / "tables/scores.csv", folder.parent)
    record["files"]["tables/../../scores.csv"] = record["files"]["tables/scores.csv"]
    (folder / "validation.json").write_text(json.dumps(record))
    robustsurv.write_validation(without_subgroups(validated), folder)
    left = contents(folder)
    assert [left.pop(name) for name in mine] == [b"mine"] * 4 and (folder / outside).exists()
    assert not [name for name in left if "site" in name] and "figures/calibration.pdf" in left


@pytest.mark.parametrize("name", ["figures/calibration.svg", "tables"])
def test_a_users_file_in_the_way_stops_the_run_before_it_writes(validated, folder, name):
    shutil.rmtree(folder / "tables")
    (folder / name).write_text("mine")
    before = contents(folder)
    with pytest.raises(InputError, match=rf"again/{name} (would be replaced|is a file)"):
        robustsurv.write_validation(replace(without_subgroups(validated), cohort="York"), folder)
    assert contents(folder) == before


def test_the_report_command_draws_the_same_files_and_follows_the_records_equation(results, tmp_path):
    folder = shutil.copytree(results, tmp_path / "results")
    shutil.rmtree(folder / "figures")
    assert main(["report", str(folder)]) == 0 and contents(folder) == contents(results)

    def redrawn(text):
        record = read_record(folder)
        record["development"]["equation"] = vars(WrittenEquation(text))
        (folder / "findings.json").write_text(json.dumps(record | {"likely": None}))
        return main(["report", str(folder)]), contents(folder).get("equation.yaml")

    assert redrawn("risk: x0\n") == (0, b"risk: x0\n") and redrawn(None) == (0, None)
    (folder / "equation.yaml").write_text("mine")
    assert redrawn("risk: x0\n") == (2, b"mine")
