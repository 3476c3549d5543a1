import compileall
import gc
import os
from pathlib import Path

import pytest

# The tests run side by side, and the matrices are too small to gain from threads.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

from robustsurv.pages.sheet import Sheet  # noqa: E402# The libraries and the collected tests are a million objects that all stay, and need no searching.

gc.set_threshold(50_000)

from robustsurv.randomness import seeded_globals  # noqa: E402


# torch's layers, pandas and other libraries draw from the global generators, which start anew in each
# process. Seeded for each module's import and for each test, a test does the same in every run and order.
@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    with seeded_globals(0):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    with seeded_globals(0):
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def _empty_pdfs():
    """A cohort's PDFs take longer than the rest of its page, so only the tests of those draw them."""
    real = Sheet._tiles_as_pdf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sheet, "_tiles_as_pdf", lambda _: b"")
        yield real


@pytest.fixture
def real_pdfs(_empty_pdfs, monkeypatch):
    monkeypatch.setattr(Sheet, "_tiles_as_pdf", _empty_pdfs)


def pytest_sessionstart():
    """Where Python is told to write no bytecode, each process of a test would compile the package."""
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=2)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests go to one worker, unless they name a group, so that what they share is made once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
