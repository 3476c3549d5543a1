"""pyproject.toml names every library that the code imports, and the lock file pins them all."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from workflow.project import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def imported_modules():
    for path in (*ROOT.glob("src/**/*.py"), *ROOT.glob("workflow_scripts/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_imported_library_is_a_declared_dependency():
    extras = [line for name, own in PROJECT["optional-dependencies"].items() if name != "dev" for line in own]
    declared = {canonicalize_name(Requirement(line).name) for line in (*PROJECT["dependencies"], *extras)}
    providers = packages_distributions()
    names = {module.partition(".")[0] for module in imported_modules()}
    libraries = names - sys.stdlib_module_names - {"robustsurv"}
    assert "torch" in libraries
    undeclared = {
        n for n in libraries if not declared & set(map(canonicalize_name, (n, *providers.get(n, ()))))
    }
    assert not undeclared


def test_the_lock_file_pins_every_dependency_to_a_public_release():
    lines = [line for line in (ROOT / "requirements.lock").read_text().splitlines() if line[0] != "#"]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["dev"]]
    for requirement in map(Requirement, wanted):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier
