"""Tables from the SurvSet package (Drysdale, 2022), which ships them inside its wheel."""

import hashlib

import pandas as pd
from SurvSet.data import SurvLoader

from robustsurv.errors import InputError


def load_survset(table: str, checksum: str | None = None) -> pd.DataFrame:
    """A table as SurvSet has it, with its ``fac_`` columns as categories of text.

    `checksum` pins the content. A published split refers to rows by position, so even their order matters.
    """
    frame = SurvLoader().load_dataset(table)["df"].reset_index(drop=True)
    found = table_checksum(frame)
    if checksum is not None and found != checksum:
        raise InputError(
            f'SurvSet\'s table "{table}" has the checksum {found}, but the catalogue expects {checksum}. '
            "Install the version of SurvSet that robustsurv requires."
        )
    factors = frame.columns[frame.columns.str.startswith("fac_")]
    return frame.assign(
        **{name: frame[name].astype("string").astype(object).astype("category") for name in factors}
    )


def table_checksum(frame: pd.DataFrame) -> str:
    text = frame.to_csv(index=False, float_format="%.12g", lineterminator="\n")
    return hashlib.sha256(text.encode()).hexdigest()[:16]
