"""A table of patients to predict for, read as the model's training rows were."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.files.numbers import cell_numbers, numbers_without_codes
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.roles import PATIENT_NAME
from robustsurv.data.files.source import Source
from robustsurv.data.schema import Schema
from robustsurv.data.text import at_rows, matches, quoted
from robustsurv.data.values import DAYS, mark_as_read
from robustsurv.errors import InputError
from robustsurv.outcomes import name_words

# Among fewer patients, an age of 88 or a count of 9 often stands apart by chance.
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class NewPatients:
    """Every row of the file. `labels` holds the identifiers as they were typed, or else the row numbers."""

    features: pd.DataFrame
    labels: pd.Series
    remarks: list[str]


def read_patients(path: Any, model: Any, **options: Any) -> pd.DataFrame:
    """A file's rows for a fitted model, exactly as ``robustsurv predict`` reads them.

    Args:
        path: A file or a dataframe, as for `read_cohort`. Columns that the model does not take are left out.
        model: A fitted model. Its missing codes, recodes, units and levels apply.
        options: How cells become values, as in `read_table`. They add to the model's.

    Returns:
        The model's columns, indexed by the file's row numbers. A pandas dataframe keeps its index, and any
        other is indexed by position.

    Example:
        >>> from robustsurv import read_patients
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> cohort.X[:3].assign(ward="north").to_csv("new.csv", index=False)
        >>> list(read_patients("new.csv", model))
        ['x0', 'x1', 'x2', 'x3', 'arm']
    """
    source = Source.of(path)
    with source.wording_errors():
        rows = read_new_patients(
            source, model, None, ReadingOptions.checked(options, "read_patients")
        ).features
    return rows if source.index is None else rows.set_axis(source.index[rows.index])


def read_new_patients(path: Any, model: Any, id_column: str | None, options: ReadingOptions) -> NewPatients:
    """Without `id_column`, the rows are labelled by the assessment's, or else by any identifier."""
    schema = model.schema_
    reader = Reader(Source.of(path), schema.columns if schema.named else (), options, schema)
    id_column = reader.find(id_column, "--id") if id_column else assessed_id(reader, model)
    id_column = id_column or _identifier(reader, schema)
    sources, remarks = model_sources(reader, schema, [id_column]), reader.remarks
    features = model_columns(reader, schema, sources)
    reader.stop_if_in_doubt()
    for source in sources.values():
        if (blank := reader.readings[source].recode.get("")) and (empty := reader.text(source).isna()).any():
            rows = at_rows(empty.index[empty])
            remarks.append(f'Column "{source}" is empty in {rows}, which is read as "{blank}".')
    labels = reader.text(id_column) if id_column else reader.cells.index.to_series(name="row")
    return NewPatients(features, labels, remarks)


def assessed_id(reader: Reader, model: Any) -> str | None:
    """The column that named the patient in the model's assessment, if the file has it."""
    name = AssessmentRecord.of(model).id or ""
    return reader.find(name, "--id") if matches(name, reader.names) else None


def names_a_patient(name: str) -> bool:
    """Whether a column is named as a patient's identifier may be."""
    words = name_words(name)
    return bool(PATIENT_NAME.fullmatch(" ".join(words))) or words[-1:] in (["id"], ["identifier"])


def _identifier(reader: Reader, schema: Schema) -> str | None:
    """Of the other columns that are named like a patient's identifier, the one that tells most rows apart."""
    if not schema.named and len(reader.names) <= len(schema.columns):
        return None
    inputs = {found for name in schema.columns for found in matches(name, reader.names)}
    candidates, rows = {}, len(reader.cells)
    for name in (name for name in reader.names if name not in inputs):
        words = name_words(name)
        patient = PATIENT_NAME.fullmatch(" ".join(words)) is not None
        if names_a_patient(name):
            distinct, filled = reader.text(name).agg(["nunique", "count"])
            # A patient may have several rows. A "study_id" or a "site_id" that repeats names no patient.
            if distinct == rows or (patient and 2 * filled > rows and not words[0].startswith("study")):
                candidates[name] = (distinct, patient, words != ["id"])
    return max(candidates, key=lambda name: candidates[name], default=None)


def model_columns(
    reader: Reader, schema: Schema, sources: dict[str, str], ask_about_codes: bool = False
) -> pd.DataFrame:
    """The `sources`, under the model's names and with its levels.

    A code such as 999 is left to the model's plausible range, if it has one, unless `ask_about_codes`.
    """
    # An equation may have no plausible range that would show 999 to be a code. The other rows show it.
    ends = dict(zip(schema.numbers, schema.ranges.plausible.T, strict=True))
    bounded = {name: bool(np.isfinite(own).any()) for name, own in ends.items()}
    columns = {
        name: _column(
            reader, source, schema.levels.get(name), bounded.get(name, True) and not ask_about_codes
        )
        for name, source in sources.items()
    }
    return mark_as_read(pd.DataFrame(columns), schema.readings)


def _column(reader: Reader, name: str, levels: list[str] | None, bounded: bool) -> pd.Series:
    values = reader.values(name)
    if levels is not None:
        return values.series(values.known_levels(levels))
    if values.durations and values.reading.unit != DAYS:
        raise InputError(
            f'{reader.source}: column "{name}" holds durations, but the model takes a plain number.'
        )
    if bounded:
        return values.series(cell_numbers(reader, name))
    return values.series(numbers_without_codes(reader, name, fewest=_FEWEST_ROWS))


def model_sources(reader: Reader, schema: Schema, others: Collection[str | None]) -> dict[str, str]:
    """The file's column for each of the model's. Unnamed ones match by position, without the `others`."""
    if not schema.named:
        names = [name for name in reader.names if name not in others]
        if len(names) != len(schema.columns):
            raise InputError(
                f"{reader.source}: the model was fitted on an array of {len(schema.columns)} unnamed "
                f"columns, but the file has {len(names)}. Give just those, in order, and name any other --id."
            )
        return dict(zip(schema.columns, names, strict=True))
    if lacking := [name for name in schema.columns if not matches(name, reader.names)]:
        raise InputError(
            f"{reader.source}: the model needs {quoted(lacking, 30)}, which the file lacks. "
            "Rename the column that holds each, or add it, with empty cells where it is unknown."
        )
    return {name: reader.find(name, "the model") for name in schema.columns}
