"""A data frame in one of R's files.

rdata parses the file into a tree, and evaluates nothing. Only the chosen data frame is taken from the tree,
since rdata's own conversion drops dates and labels, and fails on much else that a workspace holds.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from robustsurv.data.files.cells.checks import (
    check_limit,
    check_shape,
    naming_the_encoding,
    overriding,
    refusing_damage,
)
from robustsurv.data.files.cells.codebook import DAY, SECOND, Cells, Codebook, as_times
from robustsurv.data.files.cells.compressed import open_unpacked
from robustsurv.data.files.cells.header import chosen_table
from robustsurv.data.files.cells.typed import Column, numbered_cells
from robustsurv.data.text import name_key, quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

R_SUFFIXES = (".rds", ".rda", ".rdata")
_ALONE = "In R, save the data frame alone with saveRDS."
# How a string starts that is ASCII, UTF-8, Latin-1 or NA.
_STRING_STARTS = (b"\0\4\0\t", b"\0\0\x80\t", b"\0\0\x40\t", b"\0\0\0\t\xff\xff\xff\xff")
_MOST_STRINGS = 5_000_000
_VECTORS = ("LGL", "INT", "REAL", "STR")
# Listing them walks the whole database on disk.
_time_zones = cache(available_timezones)
_RIGHT_CENSORED = {"right", "counting", "mright", "mcounting"}


@dataclass(frozen=True)
class _Object:
    """A node of rdata's tree. `encoding` is that of the text that does not state its own."""

    node: Any
    encoding: str

    @property
    def kind(self) -> str:
        return self.node.info.type.name

    def named(self) -> Iterator[tuple[str, "_Object"]]:
        """The entries of a list, or of a pairlist such as a workspace."""
        node = self.node
        if self.kind == "VEC":
            names = self.attribute("names") or [str(number + 1) for number in range(len(node.value))]
            yield from zip(names, (_Object(each, self.encoding) for each in node.value), strict=True)
        while node is not None and node.info.type.name == "LIST" and node.tag:
            symbol = node.tag.referenced_object or node.tag
            yield self._text(symbol.value), _Object(node.value[0], self.encoding)
            node = node.value[1]

    @property
    def attributes(self) -> dict[str, "_Object"]:
        return dict(_Object(self.node.attributes, self.encoding).named()) if self.node.attributes else {}

    def attribute(self, name: str) -> list[Any]:
        found = self.attributes.get(name)
        return found.values().tolist() if found and found.kind in _VECTORS else []

    def values(self) -> Array:
        """Of a vector, with None or NaN for NA."""
        stored = self.node.value
        if self.kind == "STR":
            return np.array([self._text(each) for each in stored], dtype=object)
        if self.kind == "REAL":  # NA is a signalling NaN, which some of numpy's functions mishandle
            return np.where(np.isnan(stored), np.nan, stored)
        if np.ma.is_masked(stored):
            return stored.astype(object if self.kind == "LGL" else float).filled(np.nan)
        return np.asarray(stored, bool if self.kind == "LGL" else int)

    def _text(self, node: Any) -> Any:
        flags = node.info.gp
        encoding = "utf-8" if flags & 8 else "cp1252" if flags & 4 else self.encoding
        return None if node.value is None else node.value.decode(encoding)


def read_r_data(path: Path, keys: set[str], title: str | None, encoding: str) -> Cells:
    """Among several data frames, of a workspace or of a list, one is chosen as a workbook's sheet is."""
    with refusing_damage(path, "a data file of R"), naming_the_encoding(path):
        parsed = _parse(path)
        whole = _Object(parsed.object, overriding(encoding) or parsed.extra.encoding or encoding)
        return _cells(path, whole if _is_table(whole) else _chosen(path, whole, keys, title))


def _parse(path: Path) -> Any:
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data

    with open_unpacked(path) as file:
        content = file.read()
    # Each takes rdata a hundred times the time and memory of a number.
    if sum(map(content.count, _STRING_STARTS)) > _MOST_STRINGS:
        raise InputError(
            f"{path}: it has more than {_MOST_STRINGS:,} cells of text, which is the limit for a "
            "file of R. Save text as factors, or the table as CSV."
        )
    expanded = 0

    def within_limit(expand: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """R stores a sequence such as 1:1e9 as three numbers."""

        def checked(state: Any) -> Any:
            nonlocal expanded
            expanded += state.value[0]
            check_limit(path, "cells", expanded)
            return expand(state)

        return checked

    compact = {b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"], **DEFAULT_ALTREP_MAP}
    compact |= {name: within_limit(compact[name]) for name in (b"compact_intseq", b"compact_realseq")}
    extension = ".rda" if content.startswith(b"RD") else ".rds"
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # as.character(NA) raises one
            return parse_data(content, altrep_constructor_dict=compact, extension=extension)
    except InputError:
        raise
    except (NotImplementedError, RecursionError, KeyError, ValueError) as error:
        raise InputError(
            f"{path}: it is damaged, or holds an object of R that cannot be read ({error}). {_ALONE}"
        ) from error


def _is_table(candidate: _Object) -> bool:
    return candidate.kind == "VEC" and "data.frame" in candidate.attribute("class")


def _chosen(path: Path, whole: _Object, keys: set[str], title: str | None) -> _Object:
    objects = dict(whole.named())
    tables = {name: each for name, each in objects.items() if _is_table(each)}
    if not tables:
        raise InputError(
            f"{path}: it holds no data frame{f', only {quoted(objects)}' * bool(objects)}. {_ALONE}"
        )

    def fit(name: str) -> int:
        # A matrix "y" may hold the column "y.time".
        columns = set(map(name_key, tables[name].attribute("names")))
        return sum(key in columns or key.rpartition(".")[0] in columns for key in keys)

    return tables[chosen_table(path, "data frame", list(tables), title, fit)]


def _cells(path: Path, table: _Object) -> Cells:
    """As in write.csv, row names are a column without a name, and a matrix "m" gives "m.1", "m.2"."""
    columns, left_out = [], []
    if (row_names := table.attributes.get("row.names")) and row_names.kind == "STR":
        columns.append(("", pd.Series(row_names.values()), Codebook()))
    for name, vector in table.named():
        shape = vector.attribute("dim")
        # With any other kind of censoring, a Surv's status would be misread.
        censoring = vector.attribute("type") if "Surv" in vector.attribute("class") else []
        if vector.kind not in _VECTORS or len(shape) > 2 or not _RIGHT_CENSORED.issuperset(censoring):
            left_out.append(name)
            continue
        rows, width = shape if len(shape) == 2 else (len(vector.node.value), 1)
        check_shape(path, rows, len(columns) + width)
        columns += [(name, *_column(vector))] if width == 1 else _matrix_columns(name, vector, rows, width)
    remark = f"Left out, since they hold lists, tables or other objects of R: {quoted(left_out, 30)}."
    return numbered_cells(path, columns, [remark] * bool(left_out))


def _matrix_columns(name: str, matrix: _Object, rows: int, width: int) -> Iterator[Column]:
    """A Surv of several states numbers them from 1, in its column "status"."""
    dimensions = matrix.attributes.get("dimnames")
    across = list(dimensions.named())[1][1] if dimensions else None
    parts = across.values() if across and across.kind == "STR" else range(1, width + 1)
    states = dict(enumerate(matrix.attribute("states"), start=1))
    for part, values in zip(parts, matrix.values().reshape(width, rows), strict=True):
        labels = {0: "censored"} | states if states and part == "status" else {}
        yield f"{name}.{part}", pd.Series(values), Codebook(labels)


def _column(vector: _Object) -> tuple[pd.Series, Codebook]:
    classes, values = vector.attribute("class"), vector.values()
    if "factor" in classes:
        names = vector.attribute("levels")
        levels = pd.Categorical([None, *names], pd.Series(names, dtype=object).dropna().unique())
        return pd.Series(levels.take(np.nan_to_num(values).astype(int))), Codebook()
    if "Date" in classes:
        return pd.Series(as_times(values, DAY, "1970-01-01")), Codebook()
    if "POSIXct" in classes:
        times = pd.Series(as_times(values, SECOND, "1970-01-01"))
        # R shows it by the clock of its zone. Without one, that is whatever the reader's computer has.
        if (zone := next(iter(vector.attribute("tzone")), "")) in _time_zones():
            times = times.dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)
        return times, Codebook()
    if "integer64" in classes:  # the bits of a whole number, stored as those of a float
        whole = vector.node.value.view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)), Codebook()
    # The attributes of haven, and for labels also that of the package foreign.
    given = vector.attributes.get("labels") or vector.attributes.get("value.labels")
    labels = {}
    if given and given.kind in _VECTORS and (given.kind == "STR") == (vector.kind == "STR"):
        labels = dict(zip(given.values().tolist(), given.attribute("names"), strict=False))
    ranges = [[code, code] for code in vector.attribute("na_values")] + [vector.attribute("na_range")]
    column = pd.Series(values)
    return column, Codebook.of(column, labels, list(filter(None, ranges)))
