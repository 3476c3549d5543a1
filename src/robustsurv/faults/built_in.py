"""Five faults that records have, and real second readings. Each is called as ``fault(records, size)``."""

import math

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from robustsurv.errors import UndefinedError
from robustsurv.faults.records import Records
from robustsurv.uncertainty.errors import CategoryError, ErrorScale, NormalMixture, NumberError
from robustsurv.uncertainty.uncertainty import Uncertainty

# A mixture's parts need some spread. With these, a value that does not slip keeps its last bit.
_SLIP_SPREADS = 1e-20, 1e-12, 1e-12


def normal_noise(records: Records, size: float) -> Uncertainty:
    """Each number gets normal noise of this many standard deviations."""
    noises = {name: NormalMixture((size * deviation,)) for name, deviation in records.deviations.items()}
    return Uncertainty({name: NumberError(noise=noise) for name, noise in noises.items()})


def site_bias(records: Records, size: float) -> Uncertainty:
    """A site reads each number too high or too low in all patients, by this many standard deviations."""
    signed = zip(
        records.deviations.items(), records.rng.choice([-1, 1], len(records.deviations)), strict=True
    )
    return Uncertainty({name: NumberError(bias=float(sign * size * own)) for (name, own), sign in signed})


def decimal_slips(records: Records, size: float) -> Uncertainty:
    """This share of the numbers is ten times too large or too small."""
    slip = NormalMixture(_SLIP_SPREADS, (1 - size, size / 2, size / 2), (0, math.log(10), -math.log(10)))
    return Uncertainty(dict.fromkeys(records.deviations, NumberError(ErrorScale(knee=0.0), slip)))


def missing_values(records: Records, size: float) -> pd.DataFrame:
    """This share of all values is missing, completely at random."""
    lost = records.rng.random(records.frame.shape[::-1]) < size
    # Taking no row for a lost value is many times as fast as `Series.mask`.
    rows = zip(records.frame.items(), np.where(lost, -1, np.arange(len(records.frame))), strict=True)
    return records.with_columns(
        {name: take(column.values, own, allow_fill=True) for (name, column), own in rows}
    )


def miscoded_categories(records: Records, size: float) -> Uncertainty:
    """This share of the categories is drawn again, from the levels' shares among the patients."""
    errors = {}
    for name, shares in records.shares.items():
        table = {a: {b: size * share for b, share in shares.items() if b != a} for a in shares}
        errors[name] = CategoryError(table=table)
    return Uncertainty(errors)


def second_reading(records: Records, size: float) -> pd.DataFrame:
    """This share of the patients has a real second reading in place of the first."""
    if records.second is None:
        raise UndefinedError("These rows have no second readings.")
    chosen, columns = records.rng.random(len(records.frame)) < size, {}
    for name in records.second.columns.intersection(records.frame.columns):
        first, second = records.frame[name].astype(object), records.second[name].astype(object)
        columns[name] = first.mask(chosen & second.notna(), second).infer_objects()
    return records.with_columns(columns)
