"""A Parquet file's columns, with the types that it gives them."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from robustsurv.data.files.cells.damage import refusing_damage
from robustsurv.data.files.cells.header import column_names
from robustsurv.data.files.limits import check_limit, check_shape
from robustsurv.data.files.text import at_rows, quoted
from robustsurv.errors import InputError

_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1f]")


def read_parquet(path: Path, encoding: str) -> pd.DataFrame:
    """Decimals become numbers, bytes text, and dictionaries categories. Durations stay durations."""
    with refusing_damage(path, "Parquet"), pq.ParquetFile(path, page_checksum_verification=True) as file:
        metadata = file.metadata
        if nested := [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]:
            raise InputError(f"{path}: {quoted(nested)} holds lists or records. Save the table without it.")
        check_shape(path, metadata.num_rows, metadata.num_columns)
        unpacked = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_limit(path, "megabytes", unpacked / 1e6)
        table = file.read()
        table.validate(full=True)
        columns = list(_columns(table, _dictionaries(metadata)))
        names = column_names(path, [name for name, _ in columns], len(columns))
        frame = pa.table([values for _, values in columns], names).to_pandas()
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    for name, (_, values) in zip(names, columns, strict=True):
        if _holds_bytes(values.type):
            frame[name] = _as_text(path, frame[name], encoding)
    return frame.dropna(how="all")


def _holds_bytes(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_fixed_size_binary(kind) or kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _as_text(path: Path, column: pd.Series, encoding: str) -> pd.Series:
    """Impala, old versions of Spark and tables from SAS store text without saying that it is text."""
    distinct, text = column.dropna().unique(), {}
    for cell in distinct:
        try:
            text[cell] = cell.decode(encoding)
        except (UnicodeError, LookupError):
            if any(map(_CONTROL.search, distinct)):  # no text in any encoding, such as a hashed identifier
                return column.map(bytes.hex, na_action="ignore")
            raise InputError(
                f'{path}: column "{column.name}" cannot be read as {encoding} text, first in '
                f"{at_rows(column.index[column.isin([cell])][:1])}. "
                "Name its encoding, e.g. --encoding cp1252."
            ) from None
    return column.map(text)


def _dictionaries(metadata: pq.FileMetaData) -> set[str]:
    """The columns that were written as dictionaries. Arrow itself restores only those of text."""
    stored = (metadata.metadata or {}).get(b"ARROW:schema")
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else []
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def _columns(table: pa.Table, dictionaries: set[str]) -> Iterator[tuple[str, pa.Array]]:
    """Each column with its name. An index from pandas is a column if it has a name of its own."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            yield index["name"], pa.array(range(index["start"], index["stop"], index["step"])[: len(table)])
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(values.type):
            values = _numbers(values.cast(pa.string()))
        if not name.startswith("__index_level_"):
            yield name, values.dictionary_encode() if name in dictionaries else values


def _numbers(digits: pa.Array) -> pa.Array:
    """From its digits a decimal becomes the same number as in CSV, and a long identifier stays whole."""
    with suppress(pa.ArrowInvalid):
        return digits.cast(pa.int64())
    return digits.cast(pa.float64())
