"""A file of patients to predict for, read as the model's training rows were."""

from dataclasses import dataclass

import pandas as pd

from robustsurv.data.files.spelling import TRUTH, canonical_level
from robustsurv.data.files.table import Table
from robustsurv.data.files.text import at_rows, matches, quoted
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError


@dataclass(frozen=True)
class NewPatients:
    """Every row of the file. `labels` holds the identifiers as they were typed, or else the row numbers."""

    features: pd.DataFrame
    labels: pd.Series
    remarks: list[str]


def read_new_patients(table: Table, preprocessor: Preprocessor, id_column: str | None) -> NewPatients:
    id_column = id_column and table.find(id_column, "--id")
    columns, remarks = {}, []
    for name, source in _sources(table, preprocessor, id_column).items():
        if name in preprocessor.numeric_:
            columns[name] = values = table.numbers(source)
        else:
            known = preprocessor.levels_[name]
            columns[name] = values = _as_trained(table, source, known)
            if (unseen := values.notna() & ~values.isin(known)).any():
                remarks.append(
                    f'Column "{source}" has {quoted(values[unseen].unique())} in '
                    f"{at_rows(values.index[unseen])}, which training did not see. "
                    f"It counts as none of {quoted(known)}."
                )
        if values.isna().any():
            remarks.append(
                f'Column "{source}" is missing in {at_rows(values.index[values.isna()])}. '
                "The value is imputed, and the band does not cover that guess."
            )
    labels = table.text(id_column) if id_column else table.cells.index.to_series(name="row")
    return NewPatients(pd.DataFrame(columns), labels, remarks)


def _sources(table: Table, preprocessor: Preprocessor, id_column: str | None) -> dict[str, str]:
    """The file's column for each of the model's."""
    if not preprocessor.named_:
        names = [name for name in table.names if name != id_column]
        if len(names) != len(preprocessor.columns_):
            raise InputError(
                f"{table.path}: the model was fitted on an array of {len(preprocessor.columns_)} unnamed "
                f"columns, but the file has {len(names)}. Give just those, in order, and name any other --id."
            )
        return dict(zip(preprocessor.columns_, names, strict=True))
    if lacking := [name for name in preprocessor.columns_ if not matches(name, table.names)]:
        raise InputError(
            f"{table.path}: the model needs {quoted(lacking, 30)}, which the file lacks. "
            "Add each, with empty cells where it is unknown."
        )
    return {name: table.find(name, "the model") for name in preprocessor.columns_}


def _as_trained(table: Table, name: str, known: list[str]) -> pd.Series:
    """Each cell as the training level that it spells: exactly, or else but for case and the words for yes."""
    keys = [canonical_level(level) for level in known]
    truth = all(key in TRUTH for key in keys)
    spelt = {TRUTH[key] if truth else key: level for key, level in zip(keys, known, strict=True)}
    values, text = table.values(name, signs="-" in known), table.text(name)

    def trained(cell: object) -> str:
        key = canonical_level(cell)
        return spelt.get(TRUTH.get(key, key) if truth else key, key)

    levels = values.map(trained, na_action="ignore")
    # A model that was fitted from Python may know "NA" or "missing" as a level.
    return text.where(text.isin(known), levels).astype(object)
