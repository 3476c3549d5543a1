"""Writes that fail as on a full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def files_up_to(size):
    """In this process, writing beyond so many bytes of a file raises OSError."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
