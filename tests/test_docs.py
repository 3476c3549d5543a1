"""Every Python example of the manual runs, and every link in it leads somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from docstrings import REFERENCE, listed

from robustsurv.pages.sheet import as_svg, house_style

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def targets(page):
    return re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose(page))


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "example"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=name_of)
def test_links_lead_somewhere(page):
    assert [target for target in targets(page) if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES[1:], ids=name_of)
def test_links_stay_on_the_site(page):
    """A git host can show any file, but the site holds only the pages and their pictures."""
    linked = [(page.parent / target).resolve() for target in targets(page)]
    assert [to for to in linked if ROOT / "docs" not in to.parents or to.suffix not in (".md", ".svg")] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=name_of)
def test_anchors_name_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#([^)\s]+)", prose(page))
    assert [(to, name) for to, name in links if name not in anchors(page.parent / (to or page.name))] == []


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=name_of)
def test_a_command_or_class_links_to_its_reference_where_a_page_first_names_it(page):
    homes = dict.fromkeys(["assess", "predict", "update", "validate"], "commands.md")
    for home in REFERENCE.glob("*.md"):
        names = (name.rpartition(".")[2] for name in listed(home))
        homes |= {name: home.name for name in names if name[0].isupper()}
    first = {}
    for code, link in re.findall(r"`([^`]+)`(?:\]\(([^)]+)\))?", prose(page)):
        if command := re.match(r"robustsurv (\w+)", code):
            first.setdefault(command[1], (link, "commands.md"))
        elif (name := code.partition("(")[0]) in homes and (name == code or "reference/" in link):
            first.setdefault(name, (link, homes[name]))
    assert [name for name, (link, home) in first.items() if not link.endswith(f"reference/{home}")] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("name", ["dag.svg", "layers.svg", "leaderboard.svg", "tradeoff.svg"])
def test_each_picture_has_the_words_that_the_command_draws(name):
    """Not the bytes, which would change with matplotlib's version."""
    with house_style():
        drawn = as_svg(runpy.run_path(str(ROOT / "docs/pictures.py"))["PICTURES"][name](), name)
    words = re.compile(r">([^<]+)</text>")
    assert words.findall((ROOT / "docs" / name).read_text()) == words.findall(drawn), "Run docs/pictures.py."
