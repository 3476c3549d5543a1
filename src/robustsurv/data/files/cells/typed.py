"""The cells of a dataframe, or of a file such as Parquet, which have types of their own."""

import base64
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from robustsurv.data.files.cells.checks import check_limit, check_shape, refusing_damage
from robustsurv.data.files.cells.codebook import Cells, Codebook
from robustsurv.data.files.cells.header import column_names
from robustsurv.data.files.questions import DATAFRAME
from robustsurv.data.text import POSITION, at_rows, quoted
from robustsurv.errors import InputError

# A name, the cells, and what their codes stand for.
Column = tuple[str, pd.Series, Codebook]

_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1f]")


def frame_cells(table: Any) -> pd.DataFrame:
    """Any dataframe in pandas, indexed by position. A level of an index is a column if it has a name."""
    if not isinstance(table, pd.DataFrame):
        table = nw.from_native(table).lazy().collect()
        _refuse_nested(DATAFRAME, [name for name, dtype in table.schema.items() if dtype == nw.Object])
        frame = _from_arrow(DATAFRAME, table.to_arrow())
        if table.implementation.is_polars():
            # Unlike an Enum's, these levels are in the order in which the process first met them.
            for name in frame.columns.intersection(table.select(nw.selectors.categorical()).columns):
                frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    else:
        check_shape(DATAFRAME, *table.shape)
        levels = [at for at, name in enumerate(table.index.names) if name not in (None, *table.columns)]
        frame = table.set_axis(range(table.shape[1]), axis=1).rename_axis([None] * table.index.nlevels)
        frame = frame.reset_index(levels).reset_index(drop=True)
        header = [*(table.index.names[at] for at in levels), *table.columns]
        frame.columns = pd.Index(column_names(DATAFRAME, header, len(header)), dtype=object)
    frame.index = pd.RangeIndex(len(frame), name=POSITION)
    return _plain_types(DATAFRAME, frame)


def read_parquet(path: Path) -> pd.DataFrame:
    """The rows are numbered from 1."""
    import pyarrow.parquet as pq

    with refusing_damage(path, "Parquet"), pq.ParquetFile(path, page_checksum_verification=True) as file:
        metadata = file.metadata
        _refuse_nested(path, [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)])
        check_shape(path, metadata.num_rows, metadata.num_columns)
        unpacked = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_limit(path, "megabytes", unpacked / 1e6)
        table = file.read()
        table.validate(full=True)
        # Of the columns that were written as dictionaries, Arrow itself restores only those of text.
        stored = (metadata.metadata or {}).get(b"ARROW:schema")
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else []
        frame = _from_arrow(
            path, table, {field.name for field in schema if pa.types.is_dictionary(field.type)}
        )
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return _plain_types(path, frame)


def numbered_cells(path: Path, columns: Sequence[Column], remarks: list[str]) -> Cells:
    """Of a statistics package's file. The rows are numbered from 1, as the package shows them."""
    names = column_names(path, [name for name, _, _ in columns], len(columns))
    frame = pd.DataFrame({name: cells.array for name, (_, cells, _) in zip(names, columns, strict=True)})
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    books = {name: book for name, (_, _, book) in zip(names, columns, strict=True) if book != Codebook()}
    return Cells(_plain_types(path, frame), codebooks=books, remarks=remarks)


def decoded(place: object, frame: pd.DataFrame, encoding: str) -> pd.DataFrame:
    """Impala, old versions of Spark and tables from SAS store text without saying that it is text."""
    stored = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]
    binary = [name for name in stored if _kind_of_cells(frame[name]) == "bytes"]
    return _replaced(frame, {name: _as_text(place, frame[name], encoding) for name in binary})


def _from_arrow(place: object, table: pa.Table, dictionaries: Collection[str] = ()) -> pd.DataFrame:
    """Decimals become numbers, and dictionaries categories. Durations stay durations."""
    _refuse_nested(place, [field.name for field in table.schema if pa.types.is_nested(field.type)])
    check_shape(place, *table.shape)
    columns = list(_arrow_columns(table, dictionaries))
    names = column_names(place, [name for name, _ in columns], len(columns))
    # As a float, a long identifier would lose its last digits.
    return pa.table([values for _, values in columns], names).to_pandas(integer_object_nulls=True)


def _arrow_columns(table: pa.Table, dictionaries: Collection[str]) -> Iterator[tuple[str, pa.Array]]:
    """Each column with its name. An index from pandas is a column if it has a name of its own."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            yield index["name"], pa.array(range(index["start"], index["stop"], index["step"])[: len(table)])
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(values.type):
            values = _from_digits(values.cast(pa.string()))
        if not name.startswith("__index_level_"):
            yield name, values.dictionary_encode() if name in dictionaries else values


def _from_digits(digits: pa.Array) -> pa.Array:
    """From its digits a decimal becomes the same number as in CSV, and a long identifier stays whole."""
    with suppress(pa.ArrowInvalid):
        return digits.cast(pa.int64())
    return digits.cast(pa.float64())


def _plain_types(place: object, frame: pd.DataFrame) -> pd.DataFrame:
    """Without empty rows, and with one type for each kind of cell."""
    usual = (np.dtype(float), np.dtype(int))
    others = [name for name, dtype in frame.dtypes.items() if dtype not in usual]
    return _replaced(frame, {name: _plain_type(place, frame[name]) for name in others}).dropna(how="all")


def _plain_type(place: object, column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.ArrowDtype):
        table = pa.table([pa.array(column)], [column.name])
        column = _from_arrow(place, table).iloc[:, 0].set_axis(column.index)
    elif isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    kind = _kind_of_cells(column)
    if kind == "complex":
        raise InputError(f'{place}: column "{column.name}" holds complex numbers. Leave it out of the table.')
    if kind.startswith("mixed") and not all(map(pd.api.types.is_hashable, column)):
        _refuse_nested(place, [str(column.name)])
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:
        # Merely widened, 99.9 would be 99.90000153: no longer the number that is shown, nor a code.
        codes, distinct = pd.factorize(column.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan))
        shown = distinct.astype(f"f{column.dtype.itemsize}").astype(str).astype(float)
        return pd.Series(np.append(shown, np.nan)[codes], column.index)
    return column


def _kind_of_cells(column: pd.Series) -> str:
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    return pd.api.types.infer_dtype(column.cat.categories if is_category else column)


def _replaced(frame: pd.DataFrame, columns: dict[str, pd.Series]) -> pd.DataFrame:
    if not columns:
        return frame
    replaced = pd.DataFrame(dict(frame.items()) | columns)
    replaced.attrs = frame.attrs
    return replaced


def _refuse_nested(place: object, names: Collection[str]) -> None:
    if names:
        raise InputError(f"{place}: {quoted(names)} holds lists or records. Leave it out of the table.")


def _as_text(place: object, column: pd.Series, encoding: str) -> pd.Series:
    distinct, text = column.dropna().unique(), {}
    for cell in distinct:
        try:
            text[cell] = cell.decode(encoding)
        except (UnicodeError, LookupError):
            if any(map(_CONTROL.search, distinct)):  # no text in any encoding, such as a hashed identifier
                return column.map(bytes.hex, na_action="ignore")
            raise InputError(
                f'{place}: column "{column.name}" cannot be read as {encoding} text, first in '
                f"{at_rows(column.index[[each == cell for each in column]][:1])}. "
                "Name its encoding, e.g. --encoding cp1252."
            ) from None
    return column.map(text)
