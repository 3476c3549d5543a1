import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from robustsurv.data.splits import benchmark_cohort
from robustsurv.errors import InputError

TABLE = pd.DataFrame(
    {"pid": [7, 3, 7], "time": [1, 3, 5], "event": [2, 0, 1], "age": [50, 60, 70], "leak": [1, 0, 1]}
)


def test_codes_times_patients_and_columns():
    cohort = benchmark_cohort(TABLE, events=[2], drop={"leak": "a reason"}, time_offset=1, time_divisor=2)
    assert list(cohort.frame) == ["age"]
    np.testing.assert_array_equal(
        [cohort.outcomes.time, cohort.outcomes.event, cohort.patient, cohort.weight],
        [[1, 2, 3], [1, 0, 0], [0, 1, 0], [1, 1, 1]],
    )


def test_features_of_their_own_may_have_the_names_of_the_outcome():
    cohort = benchmark_cohort(TABLE, pd.DataFrame({"time": [9, 9, 9]}))
    assert (cohort.frame["time"].tolist(), cohort.outcomes.time.tolist()) == ([9, 9, 9], [1, 3, 5])


def test_a_column_to_drop_must_be_there():
    with pytest.raises(InputError, match=r'zinc: data.drop: .*Did you mean "leak"'):
        benchmark_cohort(TABLE, drop=["leek"], place="zinc: data.drop")


def test_a_new_dataset_touches_no_code_that_reads_or_splits_another():
    code = (
        "import sys, robustsurv.data.shares; assert 'numpy' not in sys.modules;"
        "import robustsurv.data.survset, robustsurv.data.splits;"
        "assert 'robustsurv.data.catalogue' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
