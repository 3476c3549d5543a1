"""What is not read: other formats, damaged files, and tables beyond the limits.

Each limit is checked before the work that it bounds. Taken for text, another format would seem to have a
wrong header or encoding.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robustsurv.data.files import FORMATS
from robustsurv.errors import InputError

LIMITS = {
    "megabytes": 500,
    "rows": 1_000_000,
    "columns": 25_000,
    "cells": 50_000_000,
    "levels": 500,
}
# In bytes. Comments may come before an ARFF file's first keyword.
START = 100_000
_EXPORT, _UNPACK = f"Export the table as {FORMATS}.", "Unpack it, and give the file inside."
# Those that are read, but only under their own suffixes: a name, the suffixes, and how its files start.
_READ = [
    ("a Parquet file", ".parquet .pq", rb"PAR1\x15"),
    ("a Stata data file", ".dta", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01"),
    ("an SPSS data file", ".sav .zsav", rb"\$FL[23]@"),
    ("a SAS data set", ".sas7bdat", rb"\x00{12}\xc2\xea\x81\x60"),
    ("a SAS transport (XPORT) file", ".xpt .xport", rb"HEADER RECORD\*{7}LIB"),
    ("an R data file", ".rds .rda .rdata", rb"RD[ABX][23]\n|X\n\x00\x00\x00"),
]
# A format's name, its suffixes, how its files start, and the way out. The first that fits is named.
_FORMATS: list[tuple[str, str, bytes | None, str]] = [
    ("an ARFF file, from Weka or OpenML", ".arff", rb"(?i)\s*+(%.*+\s*+)*+@relation\s", _EXPORT),
    ("a SAS file from PROC CPORT", ".cpt .stc", rb"\*\*COMPRESSED\*\*", _EXPORT),
    ("a SAS catalog", ".sas7bcat", None, "Give the .sas7bdat file beside it."),
    ("an SPSS portable file", ".por", rb"(?s:.{40})ASCII SPSS PORT FILE", _EXPORT),
    ("a MATLAB data file", ".mat", rb"MATLAB \d\.\d MAT-file", _EXPORT),
    ("an HDF5 file", ".h5 .hdf5", rb"\x89HDF", _EXPORT),
    ("an Arrow (Feather) file", ".feather .arrow", rb"ARROW1\x00\x00|FEA1\x00", _EXPORT),
    ("a Python pickle", ".pkl .pickle", rb"\x80[\x02-\x05]", _EXPORT),
    ("an SQLite database", ".sqlite", rb"SQLite format 3\x00", _EXPORT),
    ("an Access database", ".mdb .accdb", rb"\x00\x01\x00\x00Standard (Jet|ACE) DB", _EXPORT),
    ("a JSON file", ".json .jsonl .ndjson", rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[', _EXPORT),
    ("an XML or HTML file", ".xml .html .htm", rb"(?i)\s*<(\?xml|!doctype|html|table)\b", _EXPORT),
    ("a PDF document", ".pdf", rb"%PDF-", _EXPORT),
    ("a Word document", ".doc .docx", None, _EXPORT),
    ("an Apple Numbers spreadsheet", ".numbers", None, _EXPORT),
    ("an OpenDocument spreadsheet (ods)", ".ods .fods", rb"(?s)PK.{28}mimetype.*?opendocument", _EXPORT),
    ("a binary Excel workbook (xlsb)", ".xlsb", None, _EXPORT),
    ("an old Excel workbook (xls)", ".xls", None, _EXPORT),
    (
        "a workbook with a password, or an old .xls workbook under another name",
        "",
        rb"\xd0\xcf\x11\xe0",
        "Save it as xlsx without a password, or as CSV.",
    ),
    ("a compressed file (bzip2)", ".bz2", rb"BZh\d1AY&SY", _UNPACK),
    ("a compressed file (xz)", ".xz", rb"\xfd7zXZ", _UNPACK),
    ("a compressed file (Zstandard)", ".zst", rb"\x28\xb5\x2f\xfd", _UNPACK),
    ("a zip archive", ".zip", None, _UNPACK),
    ("a 7z archive", ".7z", rb"7z\xbc\xaf", _UNPACK),
    ("a RAR archive", ".rar", rb"Rar!\x1a", _UNPACK),
    ("a tar archive", ".tar .tgz", rb"(?s).{257}ustar[\x00 ]", _UNPACK),
]


def check_limit(place: object, unit: str, count: float) -> None:
    if count > LIMITS[unit]:
        raise InputError(
            f"{place}: the table has more than {LIMITS[unit]:,} {unit}, which is the limit. "
            "Export a sample of the patients, or fewer columns."
        )


def check_shape(place: object, rows: int, columns: int) -> None:
    for unit, count in (("rows", rows), ("columns", columns), ("cells", rows * columns)):
        check_limit(place, unit, count)


def refuse_other_formats(path: Path, start: bytes) -> None:
    """The suffix comes first, since it tells more. The `start` of a packed file is that of its content."""
    start = start.removeprefix(b"\xef\xbb\xbf")
    by_suffix = [
        (name, advice) for name, suffixes, _, advice in _FORMATS if path.suffix.lower() in suffixes.split()
    ]
    by_start = [
        (name, advice) for name, _, pattern, advice in _FORMATS if pattern and re.match(pattern, start)
    ]
    for name, advice in by_suffix or by_start:
        raise InputError(f"{path}: this is {name}, which is not read. {advice}")
    suffix = path.suffix.lower()
    for name, suffixes, pattern in _READ:
        if re.match(pattern, start) and suffix not in suffixes.split():
            advice = _UNPACK if suffix == ".gz" else f"Rename it to {suffixes.split()[0]}."
            raise InputError(f"{path}: this is {name}. {advice}")


def overriding(encoding: str) -> str | None:
    """For a file that states its encoding: the one that the user gave instead, unless it is the default."""
    return None if encoding == "utf-8" else codecs.lookup(encoding).name


@contextmanager
def naming_the_encoding(path: Path) -> Iterator[None]:
    """ReadStat has one class for all its errors, so only their words tell."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise InputError(
                f"{path}: its text cannot be decoded. Name its encoding, e.g. --encoding cp1252."
            ) from error
        raise


@contextmanager
def refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """On a damaged file, the libraries raise errors of nearly every class."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(
            f"{path}: cannot be read as {kind}: it is damaged, cut short or of another format ({cause}). "
            "Copy or export it again."
        ) from error
