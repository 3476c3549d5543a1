import pytest

from robustsurv.errors import PopulationWarning


@pytest.fixture
def centred(recwarn):
    """For tests of equations without a population: they must say that they centre on the reading."""
    yield
    assert recwarn.pop(PopulationWarning)
