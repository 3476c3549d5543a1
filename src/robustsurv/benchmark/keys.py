"""The code that a job's key covers: every local module that it can import, and every library's version.

Modules count by their syntax trees, so another Python release can change a key. A few libraries that cannot
change a number, such as tqdm, are left out. For a plug-in, all that its libraries require counts too. One
that was installed from a folder, a wheel file or git counts by its files' checksums, and an editable install
as local code.
"""

import ast
import hashlib
import importlib.util
import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import PackageNotFoundError, distribution, packages_distributions
from itertools import starmap
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from robustsurv.benchmark.paths import PACKAGE, SCRATCH, WORKFLOW, import_folders
from robustsurv.benchmark.specs.base import Dependencies
from robustsurv.checksums import digest, file_checksum
from robustsurv.entries import Entry, look_up
from robustsurv.errors import InputError
from robustsurv.methods.definition import is_plugin
from robustsurv.registry import ATTACKS, DEFENCES, ESTIMATORS, FAULTS, METRICS, PLUGIN_BUILDER, STUDIES
from robustsurv.writing import write_whole

_HOMES = {"robustsurv": PACKAGE.parent, "workflow_scripts": WORKFLOW}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DOCUMENTED = (ast.Module, ast.ClassDef, *_FUNCTIONS)
# These cannot change a number. Every other distribution is taken to.
_HARMLESS = {
    "cloudpickle",
    "filelock",
    "lazy-loader",
    "packaging",
    "pydantic",
    "rich",
    "robustsurv",
    "ruamel-yaml",
    "ruamel-yaml-clib",
    "safetensors",
    "setuptools",
    "threadpoolctl",
    "tqdm",
    "typing-extensions",
}
INSTALL_FOLDERS = {"site-packages", "dist-packages"}
# A key holds the entries that its job uses in place of this file, so that a new line there reruns nothing.
REGISTRY = "robustsurv.registry"
_KINDS: dict[str, Any] = {
    "model": ESTIMATORS,
    "defence": DEFENCES,
    "attack": ATTACKS,
    "fault": FAULTS,
    "metric": METRICS,
    "study": STUDIES,
}
# Parsing takes most of a plan's time, and each process of a run plans again. So a run keeps each file's
# meaning and imports, under a hash of its bytes and of all else that they depend on.
_KEPT = SCRATCH / "sources.json"
_READER = sys.version, file_checksum(Path(__file__))
_PARSED: dict[str, tuple[str, frozenset["Import"]]] = {}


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


@dataclass(frozen=True)
class Code:
    """What a job may run.

    Attributes:
        sources: The local modules by name: ours, and the user's.
        entries: What the registry says of each name that the job looks up.
        libraries: The version of each distribution.
        preloaded: The libraries' modules that our own code imports at once.
    """

    sources: dict[str, SourceFile]
    entries: dict[str, Any]
    libraries: dict[str, str]
    preloaded: frozenset[str]

    @cached_property
    def meanings(self) -> dict[str, str]:
        return {name: source.meaning for name, source in self.sources.items()}


@cache
def covered_code(dependencies: Dependencies, project: Path | None) -> Code:
    """Follow import statements, also those inside functions, from a job's script and from what it names."""
    plugins = [name.partition(":")[0] for _, name in dependencies.named if is_plugin(name)]
    entries = _registered(dependencies.named)
    # A plug-in or a study may call any function that it imports, and look up any name.
    studies = [entry.module for (kind, _), entry in entries.items() if kind == "study"]
    theirs = _reach(plugins, project) | _reach(studies)
    if REGISTRY in theirs:
        entries |= {(k, name): e for k in _KINDS.keys() - {"study"} for name, e in _KINDS[k].items()}
    roots = [f"workflow_scripts.{dependencies.script}", *(entry.module for entry in entries.values())]
    unused = () if REGISTRY in theirs else dependencies.unused
    reached = _reach(roots, unused=unused) | theirs
    # `build` finds the code for a user's model by name.
    has_own_model = any(kind == "model" and is_plugin(name) for kind, name in dependencies.named)
    if REGISTRY in theirs or (has_own_model and "robustsurv.models.building" in reached):
        reached |= _reach([PLUGIN_BUILDER.module], unused=unused)
    sources = {name: source for name, source in sorted(reached.items()) if source and name != REGISTRY}
    tops = {name.partition(".")[0] for name in reached}
    libraries = dict(sorted(item for top in tops for item in versions_behind(top, bool(plugins)).items()))
    eager = (each for name, source in sources.items() if is_ours(name) for each in source.imports)
    return Code(
        sources,
        {f"{kind} {name}": _described(entry) for (kind, name), entry in sorted(entries.items())},
        libraries,
        frozenset(each.module for each in eager if not each.in_function and not is_ours(each.module)),
    )


def _registered(named: tuple[tuple[str, str], ...]) -> dict[tuple[str, str], Entry]:
    """The registry's lines for these names. A model's own defence has none: its code is the model's."""
    models = [ESTIMATORS[name] for kind, name in named if kind == "model" and name in ESTIMATORS]
    own = {("defence", name) for model in models for name in model.own_defences}
    return {
        (kind, name): look_up(kind, name, _KINDS[kind])
        for kind, name in named
        if not is_plugin(name) and (kind, name) not in own
    }


def _described(entry: Entry) -> dict[str, Any]:
    return {field: value for field, value in asdict(entry).items() if field != "cost"}


def _reach(
    roots: Iterable[str], project: Path | None = None, unused: Collection[str] = ()
) -> dict[str, SourceFile | None]:
    """Every module that importing `roots` can load, with its source if it is local."""
    reached: dict[str, SourceFile | None] = {}
    waiting = [name for root in roots for name in _loaded_by(Import(root, None), project)]
    while waiting:
        name = waiting.pop()
        if name not in reached:
            reached[name] = source = _local_source(name, project)
            for each in source.imports if source else ():
                if not (each.in_function and each.module in unused):
                    waiting += _loaded_by(each, None if is_ours(name) else project)
    return reached


@cache
def _loaded_by(statement: Import, project: Path | None) -> frozenset[str]:
    """The modules behind one import. Of a library, only the top package."""
    found: set[str] = set()
    waiting, seen = [statement], set()
    while waiting:
        if (each := waiting.pop()) not in seen:  # a stub can lead back to itself
            seen.add(each)
            modules, implied = _resolved(each, project)
            found.update(modules)
            waiting += implied
    return frozenset(found)


def _resolved(statement: Import, project: Path | None) -> tuple[list[str], list[Import]]:
    """The modules that an import loads at once, and the imports that it stands for beside those."""
    module, name = statement.module, statement.name
    top = module.partition(".")[0]
    if locate(top, project) is None:
        return [], []
    if _is_library(top, project):
        return [top], []
    parts = module.split(".")
    packages = [".".join(parts[: end + 1]) for end in range(len(parts))]
    if name and locate(f"{module}.{name}", project):
        return packages, [Import(f"{module}.{name}", None)]
    if name == "*" and (place := locate(module, project)) and not is_ours(module):
        packages += [f"{module}.{each.name}" for each in iter_modules(place.folders)]  # as in `__all__`
    # A package that is imported whole offers all its lazy names, and ``import a.b`` binds `a` as well.
    bound = packages if name is None and statement.binds_top else [module]
    lazy = (each for one in bound for each in _lazy_names(one, project) if name in (None, "*", each.name))
    return packages, [each._replace(binds_top=False) for each in lazy]


def _lazy_names(package: str, project: Path | None) -> Iterator[Import]:
    """The imports in an ``__init__.pyi``, which lazy_loader makes on first use."""
    place = locate(package, project)
    if place and place.file and place.folders and (stub := place.file.with_suffix(".pyi")).exists():
        yield from read_source(stub, package).imports


@cache
def _is_library(top: str, project: Path | None) -> bool:
    place = locate(top, project)
    if place is None:
        return False
    return all(is_installed(top, path) for path in ([place.file] if place.file else map(Path, place.folders)))


def _local_source(module: str, project: Path | None) -> SourceFile | None:
    place = locate(module, project)
    if place is None or place.file is None or _is_library(module.partition(".")[0], project):
        return None
    return read_source(place.file, module)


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
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    key = digest([_READER, package, checksum])
    if key not in _PARSED:
        _PARSED[key] = _kept(_KEPT.absolute()).get(key) or _parse(path, content, package)
    return SourceFile(path, checksum, *_PARSED[key])


def _parse(path: Path, content: bytes, package: str) -> tuple[str, frozenset[Import]]:
    try:
        tree = ast.parse(content)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
    imports = frozenset(_strip_and_list(tree, package, in_function=False))
    return digest(ast.unparse(tree)), imports


def keep_parsed() -> None:
    """Spare later processes in this folder the parsing that this one has done."""
    parsed = {key: (meaning, list(imports)) for key, (meaning, imports) in _PARSED.items()}
    with suppress(OSError):  # they can parse again, and a job names a full disk better
        write_whole(_KEPT, json.dumps(parsed).encode())


@cache
def _kept(file: Path) -> dict[str, tuple[str, frozenset[Import]]]:
    """Empty for a missing or damaged file."""
    try:
        kept = json.loads(file.read_bytes()).items()
        return {key: (meaning, frozenset(starmap(Import, imports))) for key, (meaning, imports) in kept}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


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


def is_installed(top: str, path: Path) -> bool:
    """Whether a distribution's version speaks for this file of the package `top`.

    It does not for an editable install, nor for a folder of sources that has its metadata beside it.
    """
    return top != "robustsurv" and any(
        path.is_relative_to(home := Path(str(distribution(name).locate_file(""))))
        and (home.name in INSTALL_FOLDERS or name in required_by("robustsurv"))
        for name in _providers(top)
    )


def versions_behind(top: str, with_requirements: bool = False) -> dict[str, str]:
    """Of what provides the package `top`, and if asked, of all that it requires in turn.

    The requirements of torch never count, since they differ between its CPU and CUDA builds.
    """
    found: dict[str, str] = {}
    waiting = _providers(top)
    while waiting:
        name = waiting.pop()
        if name not in found and name not in _HARMLESS and (version := library_version(name)):
            found[name] = version
            waiting += required_by(name) if with_requirements and name != "torch" else []
    return found


@cache
def library_version(name: str) -> str | None:
    """None if it is not installed."""
    try:
        installed = distribution(name)
    except PackageNotFoundError:
        return None
    if name in required_by("robustsurv"):
        return installed.version.partition("+")[0]  # so that CUDA and CPU builds of torch share results
    if installed.read_text("direct_url.json") is None:
        return installed.version
    # From a folder, a wheel or git, where the code changes while the version stays.
    files = (file for file in installed.files or () if not file.parts[0].endswith(("..", ".dist-info")))
    hashes = {str(file): file.hash.value for file in files if file.hash and not _is_path_hook(file.name)}
    return f"{installed.version}+{digest(hashes)}" if hashes else installed.version


def _is_path_hook(name: str) -> bool:
    """What an editable install leaves. It names a folder of this machine."""
    return name.endswith(".pth") or "editable" in name


def _providers(top: str) -> list[str]:
    return sorted({str(canonicalize_name(name)) for name in _packages().get(top, ()) if name})


@cache
def _packages() -> Mapping[str, list[str]]:
    return packages_distributions()


@cache
def required_by(name: str) -> list[str]:
    requirements = map(Requirement, distribution(name).requires or ())
    return [
        canonicalize_name(each.name)
        for each in requirements
        if each.marker is None or each.marker.evaluate({"extra": ""})
    ]
