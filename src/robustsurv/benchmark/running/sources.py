"""Finding a module and reading its import statements, without running any of it."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from robustsurv.benchmark.paths import PACKAGE, WORKFLOW, import_folders
from robustsurv.checksums import digest
from robustsurv.errors import InputError

_HOMES = {"robustsurv": PACKAGE.parent, "workflow_scripts": WORKFLOW}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DOCUMENTED = (ast.Module, ast.ClassDef, *_FUNCTIONS)


class Location(NamedTuple):
    """A module's file, which a folder without ``__init__.py`` lacks, and a package's folders."""

    file: Path | None
    folders: tuple[str, ...]


class Import(NamedTuple):
    """``from module import name``, or with no name, ``import module``."""

    module: str
    name: str | None
    in_function: bool = False
    binds_top: bool = False


class SourceFile(NamedTuple):
    path: Path
    checksum: str  # of its bytes
    meaning: str  # the hash of its syntax tree, which ignores comments, docstrings and layout
    imports: frozenset[Import]


@cache
def locate(module: str, project: Path | None) -> Location | None:
    """Where Python finds a module when `project` comes first on its path. None for the standard library."""
    parent, _, last = module.rpartition(".")
    if parent:
        above = locate(parent, project)
        spec = PathFinder.find_spec(last, list(above.folders)) if above and above.folders else None
    else:
        spec = _top_level(module, project)
    if spec is None:
        return None
    file = Path(spec.origin) if spec.has_location and spec.origin else None
    return Location(file, tuple(spec.submodule_search_locations or ()))


def _top_level(module: str, project: Path | None) -> ModuleSpec | None:
    if module in _HOMES:
        return PathFinder.find_spec(module, [str(_HOMES[module])])
    own = PathFinder.find_spec(module, import_folders(project)) if project else None
    if own and own.has_location:
        return own
    if module in sys.stdlib_module_names or module in ("", "__main__"):
        return None
    return importlib.util.find_spec(module) or own  # a plain folder gives way to any module of its name


@cache
def read_source(path: Path, module: str) -> SourceFile:
    """A compiled module is taken by its bytes."""
    content = path.read_bytes()
    checksum = hashlib.sha256(content).hexdigest()
    if path.suffix not in (".py", ".pyi"):
        return SourceFile(path, checksum, checksum, frozenset())
    try:
        tree = ast.parse(content)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    imports = frozenset(_strip_and_list(tree, package, in_function=False))
    return SourceFile(path, checksum, digest(ast.unparse(tree)), imports)


def drop_bytecode(files: Mapping[str, Path]) -> None:
    """Of the user's modules. Python trusts it by the source's size and second, and could run an old text."""
    for module, file in files.items():
        if not is_ours(module):
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in _HOMES


def _strip_and_list(node: ast.AST, package: str, in_function: bool) -> Iterator[Import]:
    """Remove the docstrings under a node, and give its imports. Only statements can hold either."""
    if isinstance(node, ast.Import):
        yield from (Import(alias.name, None, in_function, not alias.asname) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parents = package.rsplit(".", node.level - 1)[:1] if node.level else []
        module = ".".join(filter(None, [*parents, node.module]))
        yield from (Import(module, alias.name, in_function) for alias in node.names)
    elif isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
        del node.body[0]
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _strip_and_list(child, package, in_function or isinstance(node, _FUNCTIONS))
