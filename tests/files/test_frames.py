"""A dataframe is read as the same table in a file is."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robustsurv import read_cohort, read_patients
from robustsurv.data.files.model_cohort import read_model_cohort
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.questions import DoubtError, in_keywords, merged
from robustsurv.data.files.source import Source
from robustsurv.data.files.table import read_table
from robustsurv.data.text import as_number
from robustsurv.data.values import PLAIN, Values
from robustsurv.errors import InputError
from robustsurv.models import Cox

ROWS = 60
OUTCOME = {"time": "months", "event": "died"}
LIBRARIES = {
    "pandas": lambda table: table,
    "pandas with Arrow's types": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.table,
}


def gaps(rng, column):
    return column.mask(rng.random(ROWS) < 0.1)


# Each kind of column, as CSV can hold it too.
COLUMNS = {
    "double": lambda rng: gaps(rng, pd.Series(rng.normal(size=ROWS))),
    "single": lambda rng: gaps(rng, pd.Series(rng.normal(50, 9, ROWS).round(1), dtype="float32")),
    "single_code": lambda rng: pd.Series([99.9] * 3 + [*rng.random(ROWS - 3).round(2)], dtype="Float32"),
    "two_singles": lambda rng: pd.Series(rng.choice([0.1, 0.7], ROWS), dtype="float32"),
    "small": lambda rng: pd.Series(rng.integers(0, 9, ROWS), dtype="uint8"),
    "nullable": lambda rng: gaps(rng, pd.Series(rng.integers(20, 80, ROWS), dtype="Int64")),
    "coded": lambda rng: pd.Series([999, 999, *rng.integers(20, 80, ROWS - 2)]),
    "flag": lambda rng: pd.Series(rng.random(ROWS) < 0.5),
    "nullable_flag": lambda rng: gaps(rng, pd.Series(rng.random(ROWS) < 0.5, dtype="boolean")),
    "text": lambda rng: gaps(rng, pd.Series(rng.choice(["A", "a ", "b", "C"], ROWS), dtype="string")),
    "ordered": lambda rng: pd.Series(
        pd.Categorical(rng.choice(["low", "high"], ROWS), ["low", "unused", "high"], ordered=True)
    ),
    "with_unit": lambda rng: pd.Series([f"{n} mg" for n in rng.integers(1, 99, ROWS)]),
    "decimal": lambda rng: pd.Series([Decimal(int(n)) / 100 for n in rng.integers(1, 500, ROWS)]),
    "seen": lambda rng: pd.Series(pd.to_datetime(rng.integers(0, 900, ROWS), unit="D", utc=True)),
    "patient_id": lambda rng: pd.Series(2**60 + np.arange(ROWS) // 2, dtype="Int64").mask(
        np.arange(ROWS) == 5
    ),
}


def cohort(seed=0, kinds=("double", "text")):
    rng = np.random.default_rng(seed)
    outcome = {"months": rng.exponential(9, ROWS), "died": rng.random(ROWS) < 0.6, "x": rng.normal(size=ROWS)}
    return pd.DataFrame(outcome | {kind: COLUMNS[kind](rng) for kind in kinds})


def answered(table, **options):
    """The answers that each question offers, and the cohort under the first ones."""
    try:
        return [], read_cohort(table, **options)
    except DoubtError as error:
        return [each.column for each in error.questions], read_cohort(
            table, **merged([options, error.likeliest])
        )


def by_alphabet(features):
    """CSV cannot hold the order of a column's levels."""
    if "ordered" not in features:
        return features
    return features.assign(ordered=features["ordered"].cat.reorder_categories(["high", "low"]))


def assert_same(first, second):
    pd.testing.assert_frame_equal(by_alphabet(first.features), by_alphabet(second.features), check_exact=True)
    assert first.features.attrs == second.features.attrs
    np.testing.assert_array_equal(first.outcomes.structured(), second.outcomes.structured())
    np.testing.assert_array_equal(first.patient, second.patient)
    assert (first.dropped, first.spellings, first.remarks) == (
        second.dropped,
        second.spellings,
        second.remarks,
    )


def test_levels_keep_an_order_that_was_declared_and_no_other():
    table = pl.from_pandas(cohort(kinds=())).with_columns(size=pl.Series(["small", "large"] * (ROWS // 2)))
    for kind, levels in {
        pl.Enum(["small", "large"]): ["small", "large"],
        pl.Categorical: ["large", "small"],
    }.items():
        read = read_cohort(table.cast({"size": kind}), **OUTCOME)
        assert list(read.features["size"].cat.categories) == levels


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.integers(0, 999), st.sets(st.sampled_from(list(COLUMNS)), min_size=4), st.sampled_from(list(LIBRARIES))
)
def test_a_frame_is_read_as_its_file(tmp_path_factory, seed, kinds, library):
    table, folder = cohort(seed, sorted(kinds)), tmp_path_factory.mktemp("frame")
    table.to_csv(folder / "t.csv", index=False)
    table.to_parquet(folder / "t.parquet")
    before = table.copy(deep=True)
    questions, read = answered(LIBRARIES[library](table), **OUTCOME)
    for file in ("t.csv", "t.parquet"):
        asked, expected = answered(folder / file, **OUTCOME)
        assert questions == asked
        assert_same(read, expected)
    pd.testing.assert_frame_equal(table, before)
    assert table.attrs == {}


@pytest.mark.parametrize("library", LIBRARIES)
def test_dates_durations_and_declared_categories_keep_their_types(tmp_path, library):
    table = cohort().assign(start=pd.Timestamp("2020-03-01"), site=pd.Categorical(np.arange(ROWS) % 3 + 1))
    lasted = pd.to_timedelta(np.ceil(table.pop("months") * 30), unit="D")
    by_dates = table.assign(end=table["start"] + lasted)
    read = read_cohort(
        LIBRARIES[library](by_dates), start="start", end="end", event="died", categories="site"
    )
    np.testing.assert_array_equal(read.outcomes.time, lasted.dt.days)
    table.assign(months=lasted).to_parquet(tmp_path / "t.parquet")
    same = read_cohort(tmp_path / "t.parquet", **OUTCOME)
    # polars has categories of text only.
    typed = {"categories": "site"} if "polars" in library else {}
    assert_same(read_cohort(LIBRARIES[library](table.assign(months=lasted)), **OUTCOME, **typed), same)
    np.testing.assert_array_equal(same.outcomes.time, lasted.dt.days)
    assert list(same.features["site"].cat.categories) == ["1", "2", "3"]


def test_an_index_is_a_column_only_if_it_has_a_name():
    table = cohort().set_axis(np.arange(ROWS)[::-1] // 2)
    assert read_cohort(table, **OUTCOME).patient.tolist() == list(range(ROWS))
    named = read_cohort(table.rename_axis("who").set_index("text", append=True), id="who", **OUTCOME)
    assert named.patient.max() + 1 == ROWS / 2 and "text" in named.features
    assert list(read_cohort(table.set_index("x", drop=False), **OUTCOME).features) == ["x", "double", "text"]
    assert table.index.name is None


def test_names_need_not_be_text():
    read = read_cohort(cohort().set_axis(range(5), axis=1), time=0, event=1, drop=3, by=4)
    assert list(read.features) == ["2", "4"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (cohort().rename(columns={"double": "x"}), 'more than one column is called "x"'),
        (cohort().assign(codes=[[1]] * ROWS), '"codes" holds lists'),
        (pl.from_pandas(cohort().assign(codes=[[1]] * ROWS)), '"codes" holds lists'),
        (cohort().assign(z=1j), "complex numbers"),
        (cohort()[:0], "the dataframe: there are no rows"),
        (cohort().to_numpy(), "dataframe with named columns.*ndarray"),
        (cohort().drop(columns="died"), 'unknown column "died"'),
        (cohort().assign(months=pd.Timestamp("2020-01-01")), "Name two with `start` and `end`"),
    ],
)
def test_a_frame_that_cannot_be_read_says_why(table, message):
    with pytest.raises(InputError, match=message):
        read_cohort(table, **OUTCOME)


def test_questions_name_positions_and_keywords():
    table = cohort(kinds=["coded"]).set_axis([f"p{n}" for n in range(ROWS)])
    table.loc["p7", "months"] = -1
    with pytest.raises(DoubtError) as raised:
        read_cohort(table, **OUTCOME)
    message = str(pickle.loads(pickle.dumps(raised.value)))
    assert "the row at position 7" in message and "the rows at positions 0 and 1" in message
    assert "--" not in message and "file" not in message
    read = eval(f"read_cohort(table, **OUTCOME, {message.splitlines()[-1]})")
    assert read.row_numbers.tolist() == [n for n in range(ROWS) if n != 7]


def test_the_users_own_text_is_not_reworded():
    text = 'The file has "--at the file". --event-value: give --at 2.5, or --drop-refused.'
    expected = 'The dataframe has "--at the file". `event_values`: give at=2.5, or drop_refused=True.'
    assert in_keywords(text) == expected


def test_a_model_reads_a_frame_as_it_reads_a_file(write):
    table = cohort(kinds=["coded", "text", "with_unit"]).set_axis(np.arange(ROWS)[::-1] * 3)
    options = OUTCOME | {"missing": {"coded": 999}, "recode": {"text": {"b": "c", "C": "b"}}}
    read = read_cohort(table, **options)
    model = Cox().fit(read.features, read.outcomes)
    patients = read_patients(table, model)
    pd.testing.assert_frame_equal(patients, read_patients(write(table), model).set_axis(table.index))
    # Rows that have been read are not recoded again.
    pd.testing.assert_frame_equal(read_patients(patients, model), patients)
    checked = read_model_cohort(pl.from_pandas(table), model, CohortOptions(**OUTCOME), by=["x"])
    pd.testing.assert_frame_equal(checked.features.set_axis(table.index), patients)
    groups = [read_cohort(each, by=["x", "text"], **options).subgroups for each in (table, write(table))]
    pd.testing.assert_frame_equal(*groups)


def test_a_checksum_follows_the_content():
    table = cohort()
    assert Source.of(table).checksum == Source.of(table.copy()).checksum
    others = [table, table[::-1], table.rename(columns={"x": "y"}), table.assign(x=table["x"] + 1e-12)]
    assert len({Source.of(each).checksum for each in others}) == len(others)


def test_a_table_that_was_read_before_passes_its_readings_on(write):
    path = write(cohort(kinds=["coded"]))
    read = read_cohort(read_table(path, missing={"coded": 999}), **OUTCOME)
    assert read_patients(path, Cox().fit(read.features, read.outcomes))["coded"].isna().sum() == 2


@settings(deadline=None, derandomize=True)
@given(st.from_regex(r" ?[+-]?\d{0,4}\.?\d{0,4}(e\d)?_? ?", fullmatch=True, alphabet="0123459+-.e_ "))
def test_plain_cells_are_read_at_once_as_they_would_be_one_by_one(cell):
    values = Values(pd.Series([cell]), PLAIN)
    for mark in ".,":
        np.testing.assert_equal(values.under(mark)[0], as_number(cell.strip(), mark))
