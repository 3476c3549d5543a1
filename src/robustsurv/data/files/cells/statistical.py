"""The data files of Stata, SPSS and SAS, through pyreadstat."""

import re
import struct
from os import SEEK_CUR
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.cells.checks import (
    LIMITS,
    check_limit,
    check_shape,
    naming_the_encoding,
    overriding,
    refusing_damage,
)
from robustsurv.data.files.cells.codebook import DAY, SECOND, Cells, Codebook, as_times
from robustsurv.data.files.cells.typed import numbered_cells
from robustsurv.data.files.options import sas_catalog
from robustsurv.data.text import quoted
from robustsurv.errors import InputError

# Each suffix's package, and pyreadstat's function for it.
PACKAGES = {
    ".dta": ("Stata", "read_dta"),
    **dict.fromkeys((".sav", ".zsav"), ("SPSS", "read_sav")),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    **dict.fromkeys((".xpt", ".xport"), ("SAS", "read_xport")),
}
# Only its display format makes a number a date or a duration. pyreadstat knows few of them, and takes a
# duration for a time of day. Each entry has the formats, their unit, and the day that they count from.
_TIMES: dict[str, list[tuple[str, int, str | None]]] = {
    "Stata": [("%-?t?d.*", DAY, "1960-01-01"), ("%-?t[cC].*", 1, "1960-01-01")],
    "SPSS": [
        ("[AEJS]?DATE|DATETIME|YMDHMS|(Q|MO|WK)YR", SECOND, "1582-10-14"),
        ("[DM]?TIME", SECOND, None),
    ],
    "SAS": [
        (
            "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|YEAR|JULIAN|W(EEK|ORD)DAT[EX]"
            "|(MON|DOW)NAME|MONTH|QTRR?|MINGUO|NENGO|(IS|[BE])8601DA|NLDATE[A-Z]{0,3}|EURDF(D[DE]|MY|W[DK]X)",
            DAY,
            "1960-01-01",
        ),
        (
            "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(IS|[BE])8601(D[NTXZ]|LX)"
            "|NLDATM[A-Z]{0,3}|EURDFDT",
            SECOND,
            "1960-01-01",
        ),
        ("TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(IS|[BE])8601TM", SECOND, None),
    ],
}
# The months in each of Stata's longer periods.
_MONTHS = {"m": 1, "q": 3, "h": 6}
_PLAIN_SAS_FORMATS = r"|F|Z|D|E|BESTD?X?|COMMAX?|DOLLARX?|NUMX|PERCENTN?|\$(F|CHAR|UPCASE)?"
# A transport file is made of records of this many bytes.
_RECORD = 80
_STATED_ROWS = re.compile(rb"HEADER RECORD\*{7}OBSV8 +HEADER RECORD!{7}( *\d+) ")
# In an SPSS file: the bytes before the first record, two kinds of record, and the formats A and AHEX.
_SPSS_HEADER, _VARIABLE, _VALUE_LABELS, _TEXT_FORMATS = 176, 2, 3, (1, 2)


def read_statistical(path: Path, encoding: str) -> Cells:
    """The header is read first, since it shows a table beyond the limits."""
    import pyreadstat

    package, function = PACKAGES[path.suffix.lower()]
    read, options = getattr(pyreadstat, function), dict[str, Any](disable_datetime_conversion=True)
    if package == "SPSS":
        options["user_missing"] = True
    with refusing_damage(path, f"a data file of {package}"), naming_the_encoding(path):
        options["encoding"] = overriding(encoding)
        if package == "SPSS":
            _check_value_labels(path)
        header = read(path, metadataonly=True, **options)[1]
        width, columns = sum(header.variable_storage_width.values()), header.number_columns
        _check_size(path, header.number_rows or 0, columns, width)
        # Some files do not say how many rows they have.
        most = min(LIMITS["rows"], LIMITS["cells"] / columns, 1e6 * LIMITS["megabytes"] / max(width, 1))
        frame, header = read(path, row_limit=int(most) + 1, **options)
        _check_size(path, len(frame), columns, width)
        if function == "read_xport":
            _check_transport(path, len(frame), width)
    formats = {name: _format_name(shown) for name, shown in header.original_variable_types.items()}
    labels, remarks = header.variable_value_labels, list[str]()
    if package == "SAS":
        labels, remarks = _catalog_labels(path, formats, options["encoding"])
    typed = []
    for name, stored in header.readstat_variable_types.items():
        ranges = [(ends["lo"], ends["hi"]) for ends in header.missing_ranges.get(name, ())]
        column = _stored_values(frame[name], stored)
        codebook = Codebook.of(column, labels.get(name, {}), ranges)
        if stored != "string" and (times := _times(column, codebook, package, formats[name])) is not None:
            column, codebook = pd.Series(times), Codebook()
        typed.append((name, column, codebook))
    return numbered_cells(path, typed, remarks)


def _check_size(path: Path, rows: int, columns: int, width: int) -> None:
    check_shape(path, rows, columns)
    check_limit(path, "megabytes", rows * width / 1e6)


def _check_transport(path: Path, rows: int, width: int) -> None:
    """Only blanks may follow the `rows` that were read. Only version 8 can state their number."""
    content = path.read_bytes()
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError(f"{path}: this holds several data sets. Export the one that you need alone.")
    start = content.index(b"HEADER RECORD*******OBS")
    if len(content) % _RECORD or content[start + _RECORD + rows * width :].strip(b" "):
        raise ValueError("it ends inside a row")
    if (stated := _STATED_ROWS.match(content, start)) and rows < int(stated[1]):
        raise ValueError(f"it has {rows:,} of the {int(stated[1]):,} rows that its header states")


def _check_value_labels(path: Path) -> None:
    """pyreadstat crashes on an SPSS file's labels for no column, or for one whose format misfits."""
    with path.open("rb") as file:
        order = "<" if file.read(_SPSS_HEADER)[64] else ">"  # the first byte of a number that is 2 or 3

        def numbers(count: int) -> tuple[int, ...]:
            return struct.unpack(f"{order}{count}i", file.read(4 * count))

        is_sound = []
        while (record := numbers(1)[0]) == _VARIABLE:
            width, has_label, missing_codes, *formats, _, _ = numbers(7)
            label = (numbers(1)[0] + 3) // 4 * 4 if has_label else 0
            file.seek(max(label, 0) + 8 * abs(missing_codes), SEEK_CUR)
            is_text = {each >> 16 & 255 in _TEXT_FORMATS for each in formats}
            is_sound.append(width >= 0 and is_text == {width > 0})
        while record == _VALUE_LABELS:
            for _ in range(numbers(1)[0]):
                file.seek(file.read(9)[8] // 8 * 8 + 7, SEEK_CUR)  # a value, a length, and its padded label
            columns = [numbers(1)[0] for _ in range(numbers(2)[1])]
            if not (columns and all(0 < each <= len(is_sound) and is_sound[each - 1] for each in columns)):
                raise ValueError("some value labels fit none of its columns")
            (record,) = numbers(1)


def _format_name(shown: str | None) -> str:
    """Without its width and decimals: DATE9. is DATE."""
    return (shown or "").rstrip("0123456789.")


def _catalog_labels(path: Path, formats: dict[str, str], encoding: str | None) -> tuple[Any, list[str]]:
    """The labels of each column that has a format of the user's own, and a remark on those without."""
    import pyreadstat

    usual = [_PLAIN_SAS_FORMATS, *(pattern for pattern, _, _ in _TIMES["SAS"])]
    own = {
        name: shown.upper()
        for name, shown in formats.items()
        if not any(re.fullmatch(pattern, shown.upper()) for pattern in usual)
    }
    defined = {}
    if own and (catalog := sas_catalog(path)):
        with refusing_damage(catalog, "a SAS catalog of formats"), naming_the_encoding(catalog):
            stored = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
        defined = {_format_name(name).upper(): labels for name, labels in stored.items()}
    lacking = [name for name in own if own[name] not in defined]
    remark = (
        f"The SAS formats of {quoted(lacking)} are not at hand, so the stored values are read. For their "
        "labels, put formats.sas7bcat beside the file."
    )
    return {name: defined.get(own[name], {}) for name in own}, [remark] * bool(lacking)


def _stored_values(column: pd.Series, stored: str) -> pd.Series:
    """pyreadstat gives whole numbers with gaps as objects, and widens Stata's floats."""
    if stored == "string":
        return column.mask(column == "")
    return column.astype({"float": np.float32}.get(stored, float if column.dtype == object else column.dtype))


def _times(column: pd.Series, codebook: Codebook, package: str, shown: str) -> Any:
    """The dates or durations that the numbers stand for, if their format says so. A period is its start."""
    counts = column.mask(column.isin(codebook.missing)).to_numpy(float)
    if package == "Stata" and (period := re.match("%-?t([wmqh])", shown)):
        # Each of Stata's years has 52 weeks.
        years, weeks = np.divmod(counts, 52)
        months, days = (
            (12 * years, 7 * weeks) if period[1] == "w" else (_MONTHS[period[1]] * counts, 0 * weeks)
        )
        return np.datetime64("1960-01") + months.astype("m8[M]") + as_times(days, DAY, None)
    for pattern, unit, origin in _TIMES[package]:
        if re.fullmatch(pattern, shown, re.IGNORECASE):
            return as_times(counts, unit, origin)
    return None
