"""One message for a file that its library cannot read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robustsurv.errors import InputError


@contextmanager
def refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """On a damaged file, the zip, XML and Arrow readers raise errors of nearly every class."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(
            f"{path}: cannot be read as {kind}: it is damaged, cut short or of another format ({cause}). "
            "Copy or export it again."
        ) from error
