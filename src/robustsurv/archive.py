"""One file of named arrays plus JSON, as safetensors. Reading it runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from robustsurv.errors import InputError
from robustsurv.outcomes import Array

FORMAT_VERSION = 1


def write_archive(path: Path, kind: str, content: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write `content` and `arrays`. safetensors renames a finished temporary file over `path`."""
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, "content": content})
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: np.array(a, order="C") for name, a in arrays.items()}, path, {"robustsurv": header})


def read_archive(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The content and arrays of an archive of the given `kind`."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {}).get("robustsurv", "{}"))
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a saved {kind}: {error}") from error
    if header.get("kind") != kind:
        raise InputError(f"{path}: this is not a {kind} saved by robustsurv.")
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: saved in format {header['format_version']}, but this robustsurv reads formats "
            f"up to {FORMAT_VERSION}. Upgrade robustsurv."
        )
    return header["content"], arrays


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Name a group of arrays, so that several groups share one archive."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The group that `prefixed` named."""
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}
