import numpy as np
import pandas as pd
import pytest


def simulate_visits(patients, seed):
    """The hazard is constant, and set by a level that each visit measures with much noise.

    So the mean of the visits so far says far more than the latest one.
    """
    generator = np.random.default_rng(seed)
    level = generator.normal(size=patients)
    death, censoring = generator.exponential(12 * np.exp(-level)), generator.uniform(4, 30, patients)
    end = np.minimum(death, censoring)
    times = np.cumsum(generator.uniform(0.3, 0.9, (patients, 8)), axis=1)
    times -= times[:, :1]
    patient, visit = np.nonzero(times < end[:, None])
    X = pd.DataFrame(
        {
            "id": patient,
            "visit": times[patient, visit],
            "marker": level[patient] + 1.5 * generator.normal(size=len(patient)),
            "ward": generator.choice(["a", "b", "c"], len(patient)),
        }
    )
    y = pd.DataFrame({"time": end[patient], "event": (death <= censoring)[patient]})
    return X, y, np.exp(level[patient]) / 12


@pytest.fixture(scope="session")
def simulate():
    return simulate_visits


@pytest.fixture
def table():
    X, y, _ = simulate_visits(60, seed=0)
    generator = np.random.default_rng(1)
    for column in ("marker", "ward"):
        X[column] = X[column].mask(generator.random(len(X)) < 0.25)
    return X, y
