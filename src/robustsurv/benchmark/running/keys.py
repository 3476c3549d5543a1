"""The code that a job's key covers: every local module that it can import, and every library's version.

Modules count by their syntax trees, so another Python release can change a key. A few libraries that cannot
change a number, such as tqdm, are left out. For a plug-in, all that its libraries require counts too. One
that was installed from a folder, a wheel file or git counts by its files' checksums, and an editable install
as local code.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from robustsurv.benchmark.running.libraries import is_installed, versions_behind
from robustsurv.benchmark.running.sources import Import, SourceFile, is_ours, locate, read_source
from robustsurv.benchmark.specs.base import Dependencies, is_plugin
from robustsurv.entries import Entry, look_up
from robustsurv.registry import ATTACKS, DEFENCES, ESTIMATORS, METRICS, PLUGIN_BUILDER, STUDIES

# A key holds the entries that its job uses in place of this file, so that a new line there reruns nothing.
REGISTRY = "robustsurv.registry"
_KINDS: dict[str, Any] = {
    "model": ESTIMATORS,
    "defence": DEFENCES,
    "attack": ATTACKS,
    "metric": METRICS,
    "study": STUDIES,
}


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
    if REGISTRY in theirs or any(kind == "model" and is_plugin(name) for kind, name in dependencies.named):
        roots.append(PLUGIN_BUILDER.module)
    reached = _reach(roots, unused=() if REGISTRY in theirs else dependencies.unused) | theirs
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
def _loaded_by(statement: Import, project: Path | None) -> tuple[str, ...]:
    """The modules behind one import. Of a library, only the top package."""
    module, name = statement.module, statement.name
    top = module.partition(".")[0]
    if locate(top, project) is None:
        return ()
    if _is_library(top, project):
        return (top,)
    parts = module.split(".")
    packages = [".".join(parts[: end + 1]) for end in range(len(parts))]
    if name and locate(f"{module}.{name}", project):
        return (*packages, *_loaded_by(Import(f"{module}.{name}", None), project))
    if (
        name == "*" and (place := locate(module, project)) and not is_ours(module)
    ):  # `__all__` may list modules
        packages += [f"{module}.{each.name}" for each in iter_modules(place.folders)]
    # A package that is imported whole offers all its lazy names.
    # ``import a.b`` binds `a` as well.
    bound = packages if name is None and statement.binds_top else [module]
    lazy = (each for one in bound for each in _lazy_names(one, project) if name in (None, "*", each.name))
    return (*packages, *(found for each in lazy for found in _loaded_by(each, project)))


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
