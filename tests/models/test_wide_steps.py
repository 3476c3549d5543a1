"""Steps on tables with many numbers to an event, certified on new rows."""

import numpy as np
import pandas as pd
import pytest

from robustsurv import Threat
from robustsurv.models import AdditiveCox
from robustsurv.outcomes import as_outcomes
from robustsurv.survival.pairs import Pairs

pytestmark = pytest.mark.filterwarnings("ignore::robustsurv.data.preprocessing.ExtrapolationWarning")


def cohort(rows, effect, seed):
    """Of 100 numbers, the first five show a subtype, whose log hazard ratio is the `effect`."""
    rng = np.random.default_rng(seed)
    subtype, x = rng.random(rows) < 0.4, rng.normal(size=(rows, 100))
    x[:, :5] += 8 * subtype[:, None]
    time, end = rng.exponential(np.exp(-effect * subtype)), rng.exponential(1.5, rows)
    y = pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})
    return pd.DataFrame(x).add_prefix("gene"), y, subtype


def certified(model, X, y):
    """The later a survival curve falls, the lower the risk."""
    low, high = (end[:, 0] for end in model.survival_bounds(X, [0.3], Threat(eps=0.5)))
    return Pairs(as_outcomes(y)).count(-high, -low).concordance()


@pytest.mark.parametrize("seed", range(3))
def test_noise_certifies_about_as_much_as_a_constant(seed):
    model = AdditiveCox(defence="separation").fit(*cohort(80, 0, seed)[:2])
    assert certified(model, *cohort(500, 0, 9)[:2]) > 0.43


def test_a_subtype_certifies_nearly_its_true_concordance():
    model = AdditiveCox(defence="separation").fit(*cohort(80, 1.5, 0)[:2])
    X, y, subtype = cohort(500, 1.5, 9)
    assert certified(model, X, y) > Pairs(as_outcomes(y)).count(1.0 * subtype).concordance() - 0.03


def test_a_category_keeps_its_effect_among_noise():
    (X, y, subtype), (new, outcomes, truth) = cohort(80, 1.5, 0), cohort(500, 1.5, 9)
    model = AdditiveCox(defence="separation").fit(X.iloc[:, 5:].assign(subtype=subtype), y)
    best = Pairs(as_outcomes(outcomes)).count(1.0 * truth).concordance()
    assert certified(model, new.assign(subtype=truth), outcomes) > best - 0.05


@pytest.mark.parametrize(("rows", "events", "groups"), [(2, 1, 2), (6, 1, 6), (6, 6, 6), (12, 5, 1)])
def test_too_few_patients_to_cross_validate_still_fit(rows, events, groups):
    X, y, _ = cohort(rows, 0, 0)
    y, patient = y.assign(event=np.arange(rows) < events), np.arange(rows) % groups
    assert np.isfinite(AdditiveCox(defence="separation").fit(X, y, groups=patient).predict(X)).all()
