"""pyproject.toml names every library that the code imports, and the lock file pins them all."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions, requires

import yaml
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


def test_every_dependency_has_a_minimum():
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert "0" not in requirement.specifier, requirement.name


def pins(name):
    lines = [line for line in (ROOT / name).read_text().splitlines() if not line.startswith(("#", "-c "))]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    return {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}


def test_the_lock_file_pins_every_dependency_to_a_public_release():
    locked = pins("requirements.lock")
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["dev"]]
    for requirement in map(Requirement, wanted):
        assert locked[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_lock_files_pin_whatever_the_locked_packages_need():
    locked = pins("requirements.lock")
    needs = [Requirement(line) for name in locked for line in requires(name) or ()]
    needed = {canonicalize_name(n.name) for n in needs if not n.marker or n.marker.evaluate({"extra": ""})}
    assert "setuptools" in needed
    assert needed - locked.keys() - pins("requirements-cuda.lock").keys() == set()


def test_the_cuda_packages_are_constraints_which_a_cpu_build_does_not_install():
    assert "-c requirements-cuda.lock" in (ROOT / "requirements.lock").read_text().splitlines()
    cuda = pins("requirements-cuda.lock")
    assert {"cuda-toolkit", "nvidia-cublas", "triton"} <= cuda.keys()
    assert cuda.keys().isdisjoint(pins("requirements.lock"))


def test_the_package_accepts_a_later_torch():
    (torch,) = (each for each in map(Requirement, PROJECT["dependencies"]) if each.name == "torch")
    assert "2.99" in torch.specifier


def test_the_citation_names_this_release():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert (citation["version"], citation["license"]) == (PROJECT["version"], PROJECT["license"])
