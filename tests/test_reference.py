"""Each name that users import is in the reference, with its arguments, its result and a running example."""

import ast
import doctest
import inspect
import re
from importlib import import_module

import pytest
from docstrings import (
    REFERENCE,
    arguments,
    docstrings,
    entries,
    listed,
    members,
    parameters,
    resolve,
    section,
)

PACKAGES = ("robustsurv", "robustsurv.analysis", "robustsurv.metrics", "robustsurv.models")
LISTED = [name for page in sorted(REFERENCE.glob("*.md")) for name in listed(page)]
# Users only receive what types.md lists, so those need no example of their own.
CALLED = [name for name in LISTED if name not in listed(REFERENCE / "types.md")]
METHODS = {
    f"{source.__name__}.{member}": (source, member, resolve(name))
    for name in reversed(CALLED)
    if inspect.isclass(resolve(name))
    for member, source in members(resolve(name)).items()
}
EXAMPLES = {
    **{name: section(resolve(name).__doc__, "Example") for name in LISTED},
    **{name: section(docstrings(*METHODS[name][:2])[0], "Example") for name in METHODS},
}


def undocumented(owner, member=None):
    described = arguments(owner, member, ("Attributes", "Args"))
    return [name for name in parameters(owner, member) if name not in described]


def outdated(owner, member=None):
    return sorted(entries(docstrings(owner, member)[0], "Args").keys() - set(parameters(owner, member)))


def test_the_reference_lists_every_exported_name_once():
    exported = {f"{package}.{name}" for package in PACKAGES for name in import_module(package).__all__}
    assert exported - set(PACKAGES) - set(CALLED) == set()
    assert len({name.rpartition(".")[2] for name in LISTED}) == len(LISTED)


def test_the_reference_lists_every_name_that_the_manual_imports():
    pages = [REFERENCE.parents[1] / "README.md", *REFERENCE.parent.glob("*.md")]
    pattern = re.compile(r"^from robustsurv[\w.]* import (?:\([^)]*\)|.*)", re.MULTILINE)
    imports = [ast.parse(line).body[0] for page in pages for line in pattern.findall(page.read_text())]
    imported = {f"{each.module}.{alias.name}" for each in imports for alias in each.names}
    assert "robustsurv.Threat" in imported
    assert imported - set(PACKAGES) - set(LISTED) == set()


@pytest.mark.parametrize("name", CALLED)
def test_a_name_gives_its_arguments_its_result_and_an_example(name):
    target = resolve(name)
    assert undocumented(target) == []
    assert inspect.isclass(target) or section(target.__doc__, "Returns")
    assert ">>>" in EXAMPLES[name]
    assert outdated(target) == []


@pytest.mark.parametrize("name", METHODS)
def test_a_method_gives_its_arguments_its_result_and_an_example(name):
    """An override may leave them to its base, and the class's example may serve for its methods."""
    source, member, shown_on = METHODS[name]
    texts, method = docstrings(source, member), getattr(source, member)
    assert any(texts)
    if callable(method):
        assert undocumented(source, member) == outdated(source, member) == []
        returns_nothing = inspect.signature(method).return_annotation is None
        assert returns_nothing or any(section(text, "Returns") for text in texts)
        examples = "".join(section(text, "Example") for text in (*texts, *docstrings(shown_on)))
        assert f".{member}(" in examples


@pytest.mark.parametrize("name", [name for name, example in EXAMPLES.items() if example])
def test_the_example_runs_by_itself_and_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], {"__name__": "example"}, name, None, 0)
    complaints = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    result = runner.run(example, out=complaints.append)
    assert not result.failed, "".join(complaints)
