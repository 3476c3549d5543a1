"""The page in headless Chromium. A frame sets its width, since a window cannot be as narrow as a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from report.examples import HOSTILE

pytestmark = pytest.mark.browser

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --allow-file-access-from-files "
    "--hide-scrollbars --dump-dom"
)
# Goes through every choice of the switches, and records what a reader would then see.
PROBE = """
const frame = document.querySelector("iframe"), page = frame.contentDocument;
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
const requests = frame.contentWindow.performance.getEntriesByType("resource").map(({ name }) => name);
document.querySelector("output").textContent = JSON.stringify({ views, requests, hash: page.location.hash });
"""


def visit(address, width, folder):
    """What the probe saw, and the console's messages, among which is every request that was blocked."""
    browser = shutil.which("chromium")
    assert browser, "These tests need chromium on PATH."
    (folder / "frame.html").write_text(
        f"<!doctype html><meta charset=utf-8><script>onload = () => {{{PROBE}}}</script><output></output>"
        f'<iframe src="{address}" width={width} height=800></iframe>'
    )
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [browser, *FLAGS.split(), *sandbox, f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run(
        [*command, (folder / "frame.html").as_uri()], capture_output=True, text=True, check=True
    )
    console = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    seen = re.search("<output>(.+)</output>", done.stdout)
    assert seen, console
    return json.loads(html.unescape(seen[1])), console


@pytest.mark.parametrize("width", [360, 1280])
def test_the_switches_work_offline_and_nothing_overflows(page, tmp_path, width):
    seen, console = visit((page.folder / "report.html").as_uri(), width, tmp_path)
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
    seen, console = visit(f"{faulty.as_uri()}#metric=nll&dataset=unknown", 360, tmp_path)
    assert seen["views"][0]["choice"] == ["zinc", "nll"]
    assert seen["views"][0]["width"] > 900
    assert any("logo.png" in message for message in console)
