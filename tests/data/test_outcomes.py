import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sksurv.util import Surv

from robustsurv.errors import InputError
from robustsurv.outcomes import as_outcomes, check_aligned

Y = {"event": [True, False, True], "weight": [9, 9, 9], "time": [3.0, 1.0, 2.0]}
KINDS = [
    pd.DataFrame,
    pl.DataFrame,
    pl.LazyFrame,
    pa.table,
    lambda y: pd.DataFrame(y).to_records(index=False),
]
TABLE = pd.DataFrame({"a": range(100)})
FILTERED = TABLE[TABLE.a % 7 > 0]
ORDER = np.random.default_rng(0).permutation(len(FILTERED))


@pytest.mark.parametrize("kind", KINDS)
def test_any_table_is_read_by_name(kind):
    outcomes = as_outcomes(kind(Y))
    assert (outcomes.time.tolist(), outcomes.event.tolist()) == (Y["time"], Y["event"])
    for name in ("time", "event"):
        with pytest.raises(InputError, match=f"{name} is missing"):
            as_outcomes(kind(Y | {name: [None, *Y[name][1:]]}))
    with pytest.raises(InputError, match="must be a DataFrame"):
        as_outcomes(kind({"time": Y["time"], "status": Y["event"]}))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "name", ["entry", "Start", "tstart", "entry_time", "t0", "time2", "age_at_entry", "time_in", "delay"]
)
def test_delayed_entry_is_refused(kind, name):
    with pytest.raises(InputError, match=f'"{name}", but delayed entry is not supported'):
        as_outcomes(kind(Y | {name: [1.0, 0.0, 0.5]}))


def test_intervals_are_refused_for_their_start():
    with pytest.raises(InputError, match="delayed entry"):
        as_outcomes(pd.DataFrame({"start": [0], "stop": [1], "event": [1]}))


def test_other_columns_beside_the_outcome_are_no_entry_times():
    y = pd.DataFrame(Y).assign(
        age_at_entry=60, center=1, start_site="a", parenteral=0.1, nodes_at_entry=0.2, left=1
    )
    assert as_outcomes(y).time.tolist() == Y["time"]
    assert as_outcomes(Surv.from_arrays(Y["event"], Y["time"], "died", "stop")).time.tolist() == Y["time"]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (TABLE.sample(frac=1, random_state=0), TABLE),
        (FILTERED, FILTERED[::-1]),
        (TABLE.rename(index=str), TABLE.rename(index=str)[::-1]),
        (TABLE.set_index([TABLE.a % 2, TABLE.a]), TABLE.set_index([TABLE.a % 2, TABLE.a])[::-1]),
        (pd.concat([TABLE] * 2), pd.concat([TABLE] * 2).sort_index()),
    ],
)
def test_labels_that_contradict_the_order_are_refused(left, right):
    with pytest.raises(InputError, match="X and groups share index labels"):
        check_aligned(X=left, y=None, groups=right.a)


def test_row_numbers_beside_a_filtered_table_contradict_nothing():
    fresh = FILTERED.reset_index(drop=True)
    for left, right in [
        (FILTERED, fresh),
        (FILTERED.iloc[ORDER], fresh),
        (FILTERED.iloc[ORDER[:70]], fresh.iloc[ORDER[:70]]),
        (TABLE.sample(90, random_state=0)[10:], TABLE[:90][10:]),  # a fold, after a split and a scaler
        (FILTERED.iloc[ORDER], FILTERED.iloc[ORDER]),
        (TABLE[::-1], TABLE.to_numpy()),
    ]:
        assert check_aligned(X=left, y=right) is check_aligned(X=right, y=left) is None
