"""The benchmark's page in headless Chromium: on a laptop, on a phone and on paper."""

import pytest
from report.browser import PHONE, paper_faults, pdf_text, phone_faults, visit
from report.examples import HOSTILE

from robustsurv.assessment.page.folder import TEMPLATES
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.results import Results, Setting
from robustsurv.pages.frame import page_environment
from robustsurv.pages.tables import number

pytestmark = pytest.mark.browser

# Goes through every choice of the switches, and records what a reader would then see.
PROBE = """
const [datasets, metrics] = page.querySelectorAll("select");
const look = () => ({
  choice: [datasets.value, metrics.value],
  captions: [...page.querySelectorAll("#scores > div figcaption")]
    .filter((caption) => caption.checkVisibility()).map((caption) => caption.textContent.trim()),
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
    choices = [[dataset, metric] for dataset in ("zinc", HOSTILE) for metric in ("concordance", "nll")]
    assert [view["choice"] for view in seen["views"]] == [choices[0], *choices]
    assert seen["hash"].endswith("&metric=nll&eps=0.5")
    for view in seen["views"]:
        dataset, metric = view["choice"]
        label = {"concordance": "Concordance", "nll": "Negative log-likelihood per row"}[metric]
        assert [caption.startswith(f"{label} on {dataset} (") for caption in view["captions"]] == [True, True]
        assert (view["width"], view["blank"]) == (width, 0)


def test_an_address_chooses_the_view_and_a_fault_would_be_seen(page, tmp_path):
    faulty = tmp_path / "faulty.html"
    text = (page.folder / "report.html").read_text(encoding="utf-8")
    faulty.write_text(text.replace("</main>", '<img src="logo.png"><hr width=900></main>'), encoding="utf-8")
    seen, console = visit(f"{faulty.as_uri()}#metric=nll&dataset=unknown", PHONE, tmp_path, PROBE)
    assert seen["views"][0]["choice"] == ["zinc", "nll"]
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


def test_every_eps_can_be_read_as_numbers(page, tmp_path):
    script = """const [datasets, metrics, eps] = page.querySelectorAll("select"), seen = {};
    [datasets.selectedIndex, metrics.value] = [1, "nll"];
    for (const { value } of eps.options) {
      eps.value = value;
      eps.dispatchEvent(new Event("change"));
      const tables = [...page.querySelectorAll("#by-eps h3 + div > table")];
      seen[value] = tables.map((table) => [...table.rows].slice(1).map(
        (row) => [...row.cells].slice(1).map((cell) => [cell.textContent, cell.className === "best"])));
    }
    return [seen, [...page.querySelectorAll("#by-eps h3")].map((title) => title.textContent)];"""
    (seen, titles), _ = visit((page.folder / "report.html").as_uri(), 1280, tmp_path, script)
    run = Results.read(page.inputs["tables"] / "metrics.parquet")
    assert sorted(map(float, seen)) == run.eps
    assert titles[1] == f"Negative log-likelihood per row at eps 0.5, on {HOSTILE}"
    for eps, tables in seen.items():
        for table, own in zip(tables, (run, run.only([HOSTILE])), strict=True):
            for attack, cells in zip(run.attacks, zip(*table, strict=True), strict=True):
                board = leaderboard(own, Setting(attack, float(eps)), "nll").set_index("method")
                means = board.loc[run.methods, ["mean", "low", "high"]]
                texts = ["{} {}\xa0to {}".format(*map(number, row)) for row in means.to_numpy()]
                best = means["mean"] < means["mean"].max()
                assert list(cells) == list(map(list, zip(texts, best, strict=True)))


def test_the_choice_survives_a_link_a_reload_and_back(page, tmp_path):
    script = """const frame = document.querySelector("iframe"), view = frames[0], seen = [];
    const all = (selector) => [...view.document.querySelectorAll(selector)];
    const title = () => all("#by-eps h3")[0].textContent;
    const look = () => seen.push([...all("select").map(({ value }) => value), title()]);
    const after = (target, event, act) => new Promise((done) => {
      target.addEventListener(event, () => setTimeout(done), { once: true });
      act();
    });
    look();
    ["", "nll", "0.1"].forEach((value, at) => {
      const select = all("select")[at];
      select.value = value || select.options[1].value;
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
    first, last = ["zinc", "concordance", "0.5"], [HOSTILE, "nll", "0.1"]
    expected = [first, last, last, last, [HOSTILE, "nll", "0.5"], [HOSTILE, "concordance", "0.5"], first]
    assert (console, [seen[:3] for seen in found["seen"]]) == ([], expected)
    assert all(f"at eps {eps}," in title for *_, eps, title in found["seen"])

    script = """return [[...page.querySelectorAll("select")].map(({ value }) => value),
      page.getElementById("calibration").getBoundingClientRect().top];"""
    (choice, top), _ = visit(found["link"], 1280, tmp_path, script)
    assert choice == last and 0 <= top < 100 and 0 <= found["top"] < 100


def test_the_page_reads_on_a_phone(packed_page, tmp_path):
    assert phone_faults(packed_page.folder / "report.html", tmp_path) == []


@pytest.mark.parametrize(("paper", "scripts"), [("A4", False), ("Letter", True)])
def test_the_page_prints_whole(packed_page, tmp_path, paper, scripts):
    assert paper_faults(packed_page.folder / "report.html", tmp_path, paper, scripts) == []
    assert ("It is also the file" in pdf_text(tmp_path / f"{paper}.pdf")) != scripts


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
