"""Which installed distributions a module stands for, and their versions."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from robustsurv.checksums import digest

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


def is_installed(top: str, path: Path) -> bool:
    """Whether a distribution's version speaks for this file of the package `top`.

    It does not for an editable install, nor for a folder of sources that has its metadata beside it.
    """
    return top != "robustsurv" and any(
        path.is_relative_to(home := Path(str(distribution(name).locate_file(""))))
        and (home.name in INSTALL_FOLDERS or name in _required_by("robustsurv"))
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
            waiting += _required_by(name) if with_requirements and name != "torch" else []
    return found


@cache
def library_version(name: str) -> str | None:
    """None if it is not installed."""
    try:
        installed = distribution(name)
    except PackageNotFoundError:
        return None
    if name in _required_by("robustsurv"):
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
def _required_by(name: str) -> list[str]:
    requirements = map(Requirement, distribution(name).requires or ())
    return [
        canonicalize_name(each.name)
        for each in requirements
        if each.marker is None or each.marker.evaluate({"extra": ""})
    ]
