from pathlib import Path

import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def examples():
    return EXAMPLES


@pytest.fixture
def frame():
    return pd.read_csv(EXAMPLES / "cohort.csv").head(120)


@pytest.fixture
def write(tmp_path):
    """Saves a DataFrame or text, and gives its path."""

    def write(content, name="cohort.csv", encoding="utf-8"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def read(write):
    from robustsurv.data.files.cohort import read_cohort

    def read(content, **options):
        path = content if isinstance(content, Path) else write(content)
        return read_cohort(path, **{"time": "months", "event": "died"} | options)

    return read


@pytest.fixture
def asked(read):
    """Reads a file that must raise doubts. Gives the error, and the cohort under each first choice."""
    from robustsurv.data.files.questions import DoubtError, merged

    def asked(content, **options):
        with pytest.raises(DoubtError) as raised:
            read(content, **options)
        return raised.value, read(content, **merged([options, raised.value.likeliest]))

    return asked
