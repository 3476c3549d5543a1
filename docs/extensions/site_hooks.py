"""Fits Sphinx to pages that also read well on a git host, and to options that classes inherit."""

import inspect
import json
import pkgutil
import re
from argparse import ArgumentParser
from functools import cache
from importlib import import_module
from pathlib import Path

from docstrings import REFERENCE, arguments, docstrings, entries, listed, members, resolve, section
from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.util.nodes import make_refnode

from robustsurv import commands
from robustsurv.data.files.options import ColumnOptions
from robustsurv.registry import STUDIES


def command_line() -> ArgumentParser:
    """The parser of `robustsurv`, for the page of commands."""
    parser = ArgumentParser(prog="robustsurv")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        if not module.ispkg:
            import_module(f"{commands.__name__}.{module.name}").add_parser(subparsers)
    return parser


def study_options() -> str:
    """For each study, its options with their defaults, and whatever their docstrings say."""
    parts = []
    for name, entry in STUDIES.items():
        module = import_module(entry.module)
        described = arguments(module.Options, titles=("Attributes",))
        rows = []
        for key, field in module.Options.model_fields.items():
            if key not in ColumnOptions.model_fields:
                default = json.dumps(field.get_default(call_default_factory=True))
                rows.append(f"- `{key}: {default}` {described.get(key, '')}")
        own = inspect.cleandoc(module.Options.__doc__ or "").partition("Attributes:")[0]
        parts += [f"## {name}", module.__doc__, own, "\n".join(rows)]
    return "\n\n".join(["", *parts])


@cache
def full_names() -> dict[str, str]:
    """The name under which the reference lists each object, by its last part."""
    return {name.rpartition(".")[2]: name for page in sorted(REFERENCE.glob("*.md")) for name in listed(page)}


def shown_members(name: str) -> dict[str, list[str]]:
    """A class's members: those that its page describes, and those that a listed base's page does."""
    kind = resolve(name)
    bases = [base for base in kind.__mro__[1:] if base.__name__ in full_names()]
    shown: dict[str, list[str]] = {"own": [], "inherited": []}
    for member, source in sorted(members(kind).items()):
        base = next((base for base in bases if members(base).get(member) is source), None)
        if base is None:
            shown["own"].append(member)
        else:
            shown["inherited"].append(f"{full_names()[base.__name__]}.{member}")
    return shown


def add_inherited(app, what, name, target, options, lines) -> None:
    """List every argument in the signature's order, wherever among the bases it is described."""
    if what not in ("class", "method"):
        return
    path, _, member = name.rpartition(".") if what == "method" else (name, "", None)
    owner = resolve(path)
    text = re.sub(r"(?m)^See `\w+`.* for the other options\.$", "", "\n".join(lines)) + "\n"
    # Attributes are written anew too, since napoleon would read "low, high:" as a type and one name.
    for title, described in (("Attributes", entries(text, "Attributes")), ("Args", arguments(owner, member))):
        if described:
            block = "".join(f"    {key}: {value}\n" for key, value in described.items())
            text = re.sub(rf"(?m)^{title}:\n(?:(?: .*)?\n)*", "", text)
            place = re.search(r"(?m)^(Attributes|Returns|Raises|Warns|Example):$|\Z", text).start()
            text = f"{text[:place]}\n{title}:\n{block}\n{text[place:]}"
    if member and not section(text, "Returns"):
        result = next(filter(None, (section(each, "Returns") for each in docstrings(owner, member))), "")
        text += f"\nReturns:\n{result}\n" if result else ""
    lines[:] = [*text.splitlines(), ""]


def link_short_name(app, environment, node, content):
    """`Threat` in a docstring leads to its page, from whichever module."""
    if node.get("refdomain") != "py":
        return None
    objects, (first, dot, rest) = environment.domains["py"].objects, node["reftarget"].partition(".")
    found = objects.get(full_names().get(first, "") + dot + rest)
    return found and make_refnode(app.builder, node["refdoc"], found.docname, found.node_id, content)


def link_entries(app, tree) -> None:
    """A git host has only the reference's lists. On the site, a name's link leads to its own entry."""
    for link in tree.findall(pending_xref):
        if not (link["reftarget"].startswith("reference/") and link.next_node(nodes.literal)):
            continue
        name = re.split(r"[ (]", link.astext().removeprefix("robustsurv "))[0]
        if link["reftarget"] == "reference/commands":
            link.attributes.update(refdomain="commands", reftype="command", reftarget=f"robustsurv {name}")
        else:
            link.attributes.update(refdomain="py", reftype="obj", reftarget=name, refwarn=True)


def adapt_page(app, name, source) -> None:
    """Add what is generated, and turn links into the repository into downloads or plain text."""

    def outside(link: re.Match[str]) -> str:
        path = (Path(app.srcdir, name).parent / link[2]).resolve()
        if path.is_relative_to(app.srcdir) or not path.exists():  # Sphinx checks these
            return link[0]
        return link[1] if path.is_dir() else f"{{download}}`{link[1].replace('`', '')} <{link[2]}>`"

    source[0] = re.sub(r"(?<!!)\[([^][]+)\]\((\.\./[^)#]+)[^)]*\)", outside, source[0])
    if name == "reference/studies":
        source[0] += study_options()
    if name == app.config.root_doc:
        for caption, pages in app.config.contents.items():
            source[0] += "\n".join(
                ["", "```{toctree}", f":caption: {caption}", ":hidden:", *pages, "```", ""]
            )


def set_colons(app, tree) -> None:
    """Sphinx puts two hyphens after a parameter's name, for the smart quotes that are switched off."""
    for text in list(tree.findall(lambda node: isinstance(node, nodes.Text) and node == " -- ")):
        text.parent.replace(text, nodes.Text(": "))


def setup(app):
    app.add_config_value("contents", {}, "env")
    app.connect("autodoc-process-docstring", add_inherited, priority=400)  # before napoleon
    app.connect("missing-reference", link_short_name)
    app.connect("doctree-read", set_colons)
    app.connect("doctree-read", link_entries)
    app.connect("source-read", adapt_page)
