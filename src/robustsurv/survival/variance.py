"""Variances over patients, who are independent where their rows are not (Lin and Wei, 1989).

`patient` has a label of any kind for each row. Values have the shape (rows,) or (rows, estimates).
"""

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from robustsurv.outcomes import Array


def patient_totals(by_row: Array, patient: Array) -> Array:
    """The sum over each patient's rows, with the patients in the order of their first rows."""
    rows = len(by_row)
    return csc_array((np.ones(rows), pd.factorize(patient)[0], np.arange(rows + 1))) @ by_row


def patient_covariance(influence: Array, patient: Array) -> Array:
    """The covariance of estimates, from their derivatives by each row's weight."""
    totals = patient_totals(influence, patient)
    return totals.T @ totals


def mean_and_error(values: Array, patient: Array, weight: Array | None = None) -> tuple[Array, Array]:
    """The mean over the rows, and its standard error. A column that holds NaN gives NaN for both."""
    mean = np.average(values, axis=0, weights=weight)
    share = 1 / len(values) if weight is None else weight / weight.sum()
    influence = ((values - mean).T * share).T
    return mean, np.linalg.norm(patient_totals(influence, patient), axis=0)


def sandwich_patients(patient: Array, weight: Array) -> Array | None:
    """`patient` if a fit's intervals need the sandwich variance, and None if its Hessian will do.

    A row of weight 2 is not two patients, nor are two rows of one. The Hessian overstates what they show.
    """
    return patient if np.ptp(weight) > 0 or len(pd.unique(patient)) < len(patient) else None
