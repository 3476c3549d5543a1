from types import SimpleNamespace

import numpy as np
import pytest

from robustsurv.forecast import Forecast
from robustsurv.outcomes import Outcomes


@pytest.fixture
def written():
    """Read outcomes such as "1e 2c": an event at time 1 and a censoring at time 2."""

    def read(text):
        words = text.split()
        return Outcomes(np.array([float(w[:-1]) for w in words]), np.array([w[-1] == "e" for w in words]))

    return read


@pytest.fixture
def exponential():
    """The forecast of constant hazards ``exp(risk)``."""
    return lambda risk: Forecast(risk, lambda times: np.exp(risk)[:, None] * times)


@pytest.fixture
def cohort(exponential):
    """Draw training and test rows with known curves. `decimals` rounds times and risks, to make ties."""

    def draw(rows, decimals=12, seed=0):
        generator = np.random.default_rng(seed)
        risk = generator.normal(size=2 * rows).round(decimals)
        death, censoring = generator.exponential(np.exp(-risk)), generator.uniform(0, 3, 2 * rows)
        y = Outcomes(np.minimum(death, censoring).round(decimals), death <= censoring)
        truth = exponential(risk[rows:])
        return SimpleNamespace(train=y[:rows], test=y[rows:], risk=truth.risk, truth=truth)

    return draw
