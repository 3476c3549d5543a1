"""Tables from the SurvSet package (Drysdale, 2022), which ships them inside its wheel."""

import hashlib
from collections.abc import Mapping, Sequence

import pandas as pd
from SurvSet.data import SurvLoader

from robustsurv.errors import InputError


def load_survset(table: str, checksum: str | None = None) -> pd.DataFrame:
    """A table as SurvSet has it, with its ``fac_`` columns as categories of text.

    `checksum` pins the content. A published split refers to rows by position, so even their order matters.
    """
    return checked(SurvLoader().load_dataset(table)["df"].reset_index(drop=True), "SurvSet", table, checksum)


def checked(frame: pd.DataFrame, package: str, table: str, checksum: str | None) -> pd.DataFrame:
    """A `package`'s `table` with its categories as text, unless its content has another `checksum`."""
    if checksum is not None and (found := table_checksum(frame)) != checksum:
        raise InputError(
            f'{package}\'s table "{table}" has the checksum {found}, but the catalogue expects {checksum}. '
            f"Install the version of {package} in robustsurv's requirements.lock."
        )
    factors = frame.columns[frame.columns.str.startswith("fac_")]
    return frame.assign(
        **{name: frame[name].astype("string").astype(object).astype("category") for name in factors}
    )


def mend(
    table: pd.DataFrame,
    *,
    missing: Mapping[str, str | float],
    merged: Sequence[int],
    impossible: Sequence[int],
    entry: str | None,
) -> pd.DataFrame:
    """The table with the changes that its catalogue entry lists; see `catalogue.entry.Mends`."""
    second = table[table["pid"].isin(merged)]
    if merged:  # other tables may name their patients by text
        second = second.assign(pid=table["pid"].max() + 1 + pd.RangeIndex(len(second)))
    table = pd.concat([table[~table["pid"].isin(impossible)], second], ignore_index=True)
    for name, code in missing.items():
        column = table[name]
        is_factor = column.dtype == "category"
        table[name] = column.cat.remove_categories(code) if is_factor else column.mask(column == code)
    if entry is not None:
        table["time"] -= table[entry]
    return table


def table_checksum(frame: pd.DataFrame) -> str:
    text = frame.to_csv(index=False, float_format="%.12g", lineterminator="\n")
    return hashlib.sha256(text.encode()).hexdigest()[:16]
