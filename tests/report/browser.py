"""Checks of any HTML file in headless Chromium. `phone_faults` and `paper_faults` list what is wrong.

A frame sets the page's width, since a window cannot be as narrow as a phone.
"""

import html
import json
import os
import re
import shutil
import subprocess
import unicodedata
from collections import Counter

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --allow-file-access-from-files "
    "--hide-scrollbars --no-pdf-header-footer --virtual-time-budget=60000"
)
PHONE = 360
# The least size of letters in pixels: of the text, and inside a drawing.
SMALLEST_TEXT, SMALLEST_LABEL = 12, 8
# Width and height in points, and the edge that a printer may not reach.
PAPERS, EDGE = {"A4": (595, 842), "Letter": (612, 792)}, 36

# With every fold open and every hidden part shown.
_ON_PHONE = """
page.querySelectorAll("details").forEach((fold) => (fold.open = true));
page.querySelectorAll("[hidden]").forEach((part) => (part.hidden = false));
page.querySelectorAll(".if-hidden").forEach((part) => part.classList.remove("if-hidden"));
const faults = [], style = (element) => page.defaultView.getComputedStyle(element);
const words = (element) => element.textContent.trim().slice(0, 60);
if (page.documentElement.scrollWidth > width) faults.push(`${page.documentElement.scrollWidth} px wide`);
for (const element of page.body.querySelectorAll("*")) {
  const own = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  if (element.closest(".on-paper, script, select, defs")) continue;
  if (own && !element.checkVisibility()) faults.push(`not shown: ${words(element)}`);
  const drawn = element.getScreenCTM?.();
  const size = own && parseFloat(style(element).fontSize) * (drawn ? Math.hypot(drawn.a, drawn.b) : 1);
  if (own && size < (drawn ? label : text) - 0.05) faults.push(`${size.toFixed(1)} px: ${words(element)}`);
  const clips = !drawn && ["hidden", "clip"].includes(style(element).overflowX);
  if (clips && element.scrollWidth > element.clientWidth + 1) faults.push(`cut off: ${words(element)}`);
}
return faults;
"""
# The page's own texts, each row of a table as one; and the cells of a wide table that its printed parts lack.
_TEXTS = """
const blocks = "h1, h2, h3, h4, p, li, dt, dd, pre, summary, figcaption, caption, thead th, tbody tr";
const unprinted = "nav, .on-screen, [hidden], .on-request:not([open])";
const texts = [...page.querySelectorAll(blocks)]
  .filter((block) => !block.closest(unprinted) && !block.querySelector(blocks))
  .map((block) => block.textContent);
const cells = (table) => [...table.rows]
  .flatMap((row) => [...row.cells].map((cell) => `${row.rowIndex}: ${cell.textContent}`));
const lost = [...page.querySelectorAll(".on-screen > table")].flatMap((table) => {
  const parts = [...table.parentNode.nextElementSibling.querySelectorAll(".on-paper table")].flatMap(cells);
  return cells(table).filter((cell) => !parts.includes(cell) || !parts.splice(parts.indexOf(cell), 1));
});
return [texts, lost];
"""


def chromium(folder, *arguments):
    return run_program(
        "chromium",
        *FLAGS.split(),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        f"--user-data-dir={folder / 'profile'}",
        *arguments,
    )


def visit(address, width, folder, script):
    """What `script` returns of the document `page`; and the console's messages, such as a blocked request.

    The script starts once the page has unpacked its figures, and may use ``await``.
    """
    (folder / "frame.html").write_text(
        f"<!doctype html><meta charset=utf-8><script>const probe = async (page, width) => {{{script}}};"
        'onload = async () => { await frames[0].ready; document.querySelector("output").textContent = '
        f"JSON.stringify(await probe(frames[0].document, {width})) }}</script><output></output>"
        f'<iframe src="{address}" width={width} height=800></iframe>'
    )
    done = chromium(folder, "--dump-dom", (folder / "frame.html").as_uri())
    console = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    seen = re.search("<output>(.+)</output>", done.stdout, re.DOTALL)
    assert seen, console
    return json.loads(html.unescape(seen[1])), console


def phone_faults(file, folder):
    """Scrolling sideways, small letters, text that is hidden or cut off, and the console's messages."""
    sizes = f"const text = {SMALLEST_TEXT}, label = {SMALLEST_LABEL};"
    faults, console = visit(file.as_uri(), PHONE, folder, sizes + _ON_PHONE)
    return faults + console


def printed(file, folder, paper="A4", scripts=True):
    """The PDF that Chromium prints of the page as it opens."""
    head = f"<style>@page {{ size: {paper}; }}</style>"
    if not scripts:
        head += """<meta http-equiv="Content-Security-Policy" content="script-src 'none'">"""
    copy, pdf = folder / f"{paper}.html", folder / f"{paper}.pdf"
    copy.write_text(
        file.read_text(encoding="utf-8").replace("</head>", f"{head}</head>", 1), encoding="utf-8"
    )
    chromium(folder, f"--print-to-pdf={pdf}", copy.as_uri())
    return pdf


def paper_faults(file, folder, paper="A4", scripts=True):
    """Each heading, paragraph and table row that is meant for paper, of which the PDF has too few copies."""
    (texts, lost), _ = visit(file.as_uri(), 1280, folder, _TEXTS)
    assert texts, f"{file} has no text."
    width, height = (side - 2 * EDGE for side in PAPERS[paper])
    area = f"-raw -x {EDGE} -y {EDGE} -W {width} -H {height}".split()
    found = _letters(pdf_text(printed(file, folder, paper, scripts), *area))
    return lost + [text for text, count in Counter(map(_letters, texts)).items() if found.count(text) < count]


def lines_per_sheet(file, folder):
    sheets = pdf_text(printed(file, folder), "-layout").split("\f")[:-1]
    return [sum(map(bool, map(str.strip, sheet.splitlines()))) for sheet in sheets]


def pdf_text(pdf, *options):
    """Each page ends in a form feed."""
    return run_program("pdftotext", *options, pdf, "-").stdout


def _letters(text):
    """Without ligatures, and without the spaces that wrapping adds and drops."""
    return "".join(filter(str.isprintable, "".join(unicodedata.normalize("NFKC", text).split())))


def run_program(program, *arguments):
    assert shutil.which(program), f"These tests need {program} on PATH. .ci/run names Debian's packages."
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=True)
