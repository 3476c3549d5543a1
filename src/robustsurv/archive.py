"""One file of named arrays plus JSON, as safetensors. Reading it runs no code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.writing import write_whole

# Format 2 adds the checksum, and format 3 the types of a model's columns.
FORMAT_VERSION = 3


def write_archive(path: Path, kind: str, content: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write `content` and `arrays`. The file appears at `path` whole, or not at all."""
    arrays = {name: np.array(a, order="C") for name, a in arrays.items()}
    header = json.loads(json.dumps({"kind": kind, "format_version": FORMAT_VERSION, "content": content}))
    header["checksum"] = _checksum(header, arrays)
    # Not safetensors' own temporary file, which ignores the umask.
    write_whole(path, save(arrays, {"robustsurv": json.dumps(header)}))


def read_archive(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The content and arrays of an archive of the given `kind`."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {}).get("robustsurv", "{}"))
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except OSError as error:
        raise InputError(f"{path}: cannot be read as a saved {kind}: {error}") from error
    except (SafetensorError, ValueError, TypeError) as error:
        raise InputError(f"{path}: cannot be read. It is damaged, or no saved {kind}: {error}") from error
    if isinstance(version := header.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path}: saved in format {version}, but this robustsurv reads formats up to {FORMAT_VERSION}. "
            "Upgrade robustsurv. If no later one saved it, the file is damaged."
        )
    unchecked = not header or (version == 1 and "checksum" not in header)
    if not unchecked and header.pop("checksum", None) != _checksum(header, arrays):
        raise InputError(f"{path}: the file is damaged: its checksum does not match. Copy or save it again.")
    if header.get("kind") != kind:
        raise InputError(f"{path}: this is not a {kind} saved by robustsurv, or it is damaged.")
    return header["content"], arrays


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    layout = [(name, arrays[name].dtype.str, arrays[name].shape) for name in sorted(arrays)]
    digest = hashlib.sha256(json.dumps([header, layout]).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def text_array(text: str) -> Array:
    """Text as bytes, since a model's state holds only arrays."""
    return np.frombuffer(text.encode(), np.uint8).copy()


def array_text(array: Array) -> str:
    """What `text_array` was given."""
    return array.tobytes().decode()


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Name a group of arrays, so that several groups share one archive."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The group that `prefixed` named."""
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}
