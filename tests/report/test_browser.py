"""The benchmark's page in headless Chromium: on a laptop, on a phone and on paper."""

import pytest
from report.browser import PHONE, paper_faults, phone_faults, visit
from report.examples import HOSTILE

from robustsurv.report.pages import page_environment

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
def test_the_switches_work_offline_and_nothing_overflows(page, tmp_path, width):
    seen, console = visit((page.folder / "report.html").as_uri(), width, tmp_path, PROBE)
    assert (console, seen["requests"]) == ([], [])
    choices = [[dataset, metric] for dataset in ("zinc", HOSTILE) for metric in ("concordance", "nll")]
    assert [view["choice"] for view in seen["views"]] == [choices[0], *choices]
    assert seen["hash"].endswith("&metric=nll")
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


def test_the_page_reads_on_a_phone(page, tmp_path):
    assert phone_faults(page.folder / "report.html", tmp_path) == []


@pytest.mark.parametrize(("paper", "scripts"), [("A4", False), ("Letter", True)])
def test_the_page_prints_whole(page, tmp_path, paper, scripts):
    assert paper_faults(page.folder / "report.html", tmp_path, paper, scripts) == []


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
    file.write_text(page_environment().from_string(source).render(head=head, row=row, wide="wide" * 60))
    assert paper_faults(file, tmp_path) == ["wide" * 60, "Gone"]
    assert phone_faults(file, tmp_path) == [f"cut off: {'wide' * 15}", "not shown: Gone", "9.0 px: Tiny"]
