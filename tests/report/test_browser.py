"""The benchmark's page in headless Chromium: on a laptop, on a phone and on paper."""

import pytest
from report.browser import PHONE, paper_faults, pdf_text, phone_faults, printed, visit
from report.examples import HOSTILE, Page, made_up_run, write_inputs
from summary.runs import noisy

from robustsurv.assessment.page.folder import TEMPLATES
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.results import ALL_FAULTS, Results, Setting
from robustsurv.pages.frame import page_environment
from robustsurv.pages.tables import number
from robustsurv.registry import FAULTS, METHODS

pytestmark = pytest.mark.browser

# Goes through every choice of the switches, and records what a reader would then see.
PROBE = """
const [datasets, metrics] = page.querySelectorAll("select");
const look = () => ({
  choice: [datasets.value, metrics.value],
  captions: [...page.querySelectorAll("#scores > div figcaption")]
    .filter((caption) => caption.checkVisibility()).map((caption) => caption.textContent.trim()),
  frontier: ["#attacks figure", "#attacks .if-hidden", "#faults .large", "#faults .if-hidden"]
    .map((part) => [...page.querySelectorAll(part)].filter((each) => each.checkVisibility()).length),
  width: page.documentElement.scrollWidth,
  blank: [...page.querySelectorAll(".tiles > svg")]
    .filter((tile) => tile.checkVisibility() && tile.getBBox().width === 0).length,
});
page.querySelectorAll("details").forEach((details) => (details.open = true));
const views = [look()];
for (const dataset of datasets.options) for (const metric of metrics.options) {
  for (const option of [dataset, metric]) {
    option.selected = true;
    option.parentNode.dispatchEvent(new Event("change"));
  }
  views.push(look());
}
const requests = page.defaultView.performance.getEntriesByType("resource").map(({ name }) => name);
return { views, requests, hash: page.location.hash };
"""


@pytest.mark.parametrize("width", [PHONE, 1280])
def test_the_switches_work_offline_and_nothing_overflows(packed_page, tmp_path, width):
    seen, console = visit((packed_page.folder / "report.html").as_uri(), width, tmp_path, PROBE)
    assert (console, seen["requests"]) == ([], [])
    choices = [[dataset, metric] for dataset in ("", "zinc", HOSTILE) for metric in ("concordance", "nll")]
    assert [view["choice"] for view in seen["views"]] == [choices[0], *choices]
    assert seen["hash"].endswith("&metric=nll&eps=average&size=1")
    for view in seen["views"]:
        dataset, metric = view["choice"]
        label = {"concordance": "Concordance", "nll": "Negative log-likelihood per row"}[metric]
        subject = f"{label} on {dataset or 'all datasets'} ("
        assert [caption.startswith(subject) for caption in view["captions"]] == [True, True]
        assert view["frontier"] == ([0, 1] if dataset else [1, 0]) * 2
        assert (view["width"], view["blank"]) == (width, 0)


def test_an_address_chooses_the_view_and_a_fault_would_be_seen(page, tmp_path):
    faulty = tmp_path / "faulty.html"
    text = (page.folder / "report.html").read_text(encoding="utf-8")
    faulty.write_text(text.replace("</main>", '<img src="logo.png"><hr width=900></main>'), encoding="utf-8")
    seen, console = visit(f"{faulty.as_uri()}#metric=nll&dataset=unknown", PHONE, tmp_path, PROBE)
    assert seen["views"][0]["choice"] == ["", "nll"]
    assert seen["views"][0]["width"] > 900
    assert any("logo.png" in message for message in console)


def test_compressed_figures_become_those_of_a_small_page(page, packed_page, tmp_path):
    script = """return [[...page.querySelectorAll(".tiles")].map((tiles) => tiles.innerHTML),
      [...page.images].map((image) => [image.naturalWidth, image.alt])];"""
    plain, unpacked = (
        visit((p.folder / "report.html").as_uri(), 1280, tmp_path, script) for p in (page, packed_page)
    )
    assert "needs JavaScript. It is also the file figures/zinc/calibration.svg" in packed_page.text
    assert "It is also the file" not in page.text
    assert plain == unpacked and plain[0][1] == [[1500, "A wide figure."]]


def test_both_boards_follow_every_choice_and_are_sorted(page, tmp_path):
    script = """const [datasets, metrics, eps, sizes] = page.querySelectorAll("select"), seen = [];
    metrics.value = "nll";
    for (const dataset of datasets.options) for (const select of [eps, sizes]) for (const option of select) {
      dataset.selected = option.selected = true;
      select.dispatchEvent(new Event("change"));
      const tables = [...page.querySelectorAll(`[data-board=${select.name}] > .scroll > table`)];
      seen.push([dataset.value, select.name, option.value, tables.map((table) => [...table.rows].slice(1).map(
        (row) => [row.cells[0].textContent, row.cells[1].firstChild.data.trim()]))]);
    }
    return seen;"""
    seen, _ = visit((page.folder / "report.html").as_uri(), 1280, tmp_path, script)
    run = Results.read(page.inputs["tables"] / "metrics.parquet")
    assert len(seen) == 3 * (5 + 2)
    for dataset, switch, value, tables in seen:
        if value == "average":
            setting = Setting.average("certified", 0.5)
        else:
            setting = Setting("certified" if switch == "eps" else ALL_FAULTS, float(value))
        board = leaderboard(run.only([dataset]) if dataset else run, setting, "nll")
        rows = board.sort_values("mean", kind="stable")[["method", "mean"]].to_numpy()
        assert tables == [[[method, number(mean)] for method, mean in rows]] * 2


def test_twenty_methods_fit_the_first_screen_and_about_ten_sheets(tmp_path, description):
    methods = sorted(METHODS, key=len)[-20:]
    shape = {"methods": methods, "faults": list(FAULTS)[:5], "metrics": ["concordance"], "eps": [0, 0.5]}
    attacks = ["fgsm", "max_hazard", "random", "strongest", "certified"]
    run = made_up_run(noisy, **shape, attacks=attacks)
    file = Page(write_inputs(tmp_path, run, description), tmp_path / "out").folder / "report.html"
    script = """const ends = [...page.querySelectorAll(".ranking")].map((t) => t.getBoundingClientRect());
    const cut = [...page.querySelectorAll(".scroll")].filter((box) => box.scrollWidth > box.clientWidth);
    return [ends.map(({ bottom }) => bottom), cut.map((box) => box.textContent.slice(0, 80))];"""
    (ends, cut), _ = visit(file.as_uri(), 1280, tmp_path, script)
    assert (len(ends), cut) == (2, []) and max(ends) < 800
    assert pdf_text(printed(file, tmp_path)).count("\f") <= 11


def test_the_choice_survives_a_link_a_reload_and_back(page, tmp_path):
    script = """const frame = document.querySelector("iframe"), view = frames[0], seen = [];
    const all = (selector) => [...view.document.querySelectorAll(selector)];
    const title = () => all(".subject")[0].textContent;
    const look = () => seen.push([...all("select").slice(0, 3).map(({ value }) => value), title()]);
    const after = (target, event, act) => new Promise((done) => {
      target.addEventListener(event, () => setTimeout(done), { once: true });
      act();
    });
    look();
    ["", "nll", "0.1"].forEach((value, at) => {
      const select = all("select")[at];
      select.value = value || select.options[2].value;
      select.dispatchEvent(new Event("change"));
    });
    all("nav a").find((link) => link.text === "Calibration").click();
    look();
    const [link, top] = [view.location.href, all("#calibration")[0].getBoundingClientRect().top];
    await after(frame, "load", () => view.location.reload());
    await view.ready;
    look();
    for (let step = 0; step < 4; step++) {
      await after(view, "hashchange", () => view.history.back());
      look();
    }
    return { seen, link, top };"""
    found, console = visit((page.folder / "report.html").as_uri(), 1280, tmp_path, script)
    first, last = ["", "concordance", "average"], [HOSTILE, "nll", "0.1"]
    expected = [
        first,
        last,
        last,
        last,
        [HOSTILE, "nll", "average"],
        [HOSTILE, "concordance", "average"],
        first,
    ]
    assert (console, [seen[:3] for seen in found["seen"]]) == ([], expected)
    assert all(
        ("averaged" if eps == "average" else f"at eps {eps},") in title for *_, eps, title in found["seen"]
    )

    script = """return [[...page.querySelectorAll("select")].map(({ value }) => value),
      page.getElementById("calibration").getBoundingClientRect().top];"""
    (choice, top), _ = visit(found["link"], 1280, tmp_path, script)
    assert choice[:3] == last and 0 <= top < 100 and 0 <= found["top"] < 100


def test_the_page_reads_on_a_phone(packed_page, tmp_path):
    assert phone_faults(packed_page.folder / "report.html", tmp_path) == []


@pytest.mark.parametrize(("paper", "scripts"), [("A4", False), ("Letter", True)])
def test_the_page_prints_all_that_is_chosen_and_nothing_else(packed_page, tmp_path, paper, scripts):
    assert paper_faults(packed_page.folder / "report.html", tmp_path, paper, scripts) == []
    text = pdf_text(tmp_path / f"{paper}.pdf")
    assert ("It is also the file" in text) != scripts
    assert "log-likelihood" not in text and "It found a little" not in text


def test_the_base_serves_another_page_and_the_checks_see_its_faults(tmp_path):
    """The first table and the fold are sound. Without the style that opens folds, the script does so."""
    source = """{% extends "base.html" %}{% import "elements.html" as elements %}
    {% block title %}Another{% endblock %}
    {% block head %}
    <style>details:not([open])::details-content { content-visibility: hidden }</style>
    {% endblock %}
    {% block body %}
    <details><summary>Fold</summary>
    {{ elements.table("Sound", head, [row], [false] + [true] * 60) }}</details>
    <div style="overflow: hidden">
    <table><tr><td style="white-space: nowrap; max-width: none">{{ wide }}</table></div>
    <p style="display: none">Gone</p><p style="font-size: 9px">Tiny</p>
    {% endblock %}"""
    head, row = [f"name_{index}" for index in range(61)], ["w" * 200, *range(10**6, 10**6 + 60)]
    file = tmp_path / "other.html"
    file.write_text(
        page_environment(TEMPLATES).from_string(source).render(head=head, row=row, wide="wide" * 60)
    )
    assert paper_faults(file, tmp_path) == ["wide" * 60, "Gone"]
    assert phone_faults(file, tmp_path) == [f"cut off: {'wide' * 15}", "not shown: Gone", "9.0 px: Tiny"]
