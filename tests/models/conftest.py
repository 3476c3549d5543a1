from functools import cache

import pytest

from robustsurv.data.simulation import simulate
from robustsurv.registry import MODELS


def quick_model(name, **options):
    """A registered model, with those of these small sizes that it has."""
    model = MODELS[name].load()()
    small = {"hidden": (8,), "epochs": 4, "batch_size": 32, "learning_rate": 0.01, "n_estimators": 5}
    return model.set_params(**{k: v for k, v in small.items() if k in model.get_params()} | options)


@cache
def _fitted(name):
    cohort = simulate(160, "mixture")
    return quick_model(name).fit(cohort.X, cohort.y)


@pytest.fixture
def quick():
    return quick_model


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


@pytest.fixture(params=[name for name, entry in MODELS.items() if entry.network])
def network(request):
    return request.param


@pytest.fixture
def fitted(name):
    """Fitted on `X` and `y`, once. Tests must leave it as it is."""
    return _fitted(name)


@pytest.fixture
def X():
    return simulate(160, "mixture").X


@pytest.fixture
def y():
    return simulate(160, "mixture").y
