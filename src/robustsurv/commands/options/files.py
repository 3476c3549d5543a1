"""Options on how a user's file is read, and how wrong its columns may be."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from robustsurv.errors import InputError

_KINDS = ("sd", "cv", "bias", "sens", "spec")


def add_model_argument(parser: ArgumentParser) -> None:
    sources = "results/model, a file from model.save, an equation (.yaml), or FILE.py:NAME"
    parser.add_argument("model", metavar="MODEL", help=sources)
    parser.add_argument(
        "--cause",
        metavar="N",
        type=int,
        help="of a model of competing causes, by the model's own code (default: the event that was assessed)",
    )


def add_outcome_options(parser: ArgumentParser) -> None:
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    outcome = parser.add_argument_group("outcome")
    outcome.add_argument("--time", metavar="COL", help="the follow-up time")
    outcome.add_argument(
        "--event", metavar="COL", required=True, help="0/1, true/false, yes/no, or codes that you name"
    )
    outcome.add_argument(
        "--event-value",
        dest="event_values",
        metavar="CODE",
        help="the event's codes, or their value labels",
        **several,
    )
    outcome.add_argument(
        "--competing-value",
        dest="competing_values",
        metavar="CODE",
        help="codes after which the event cannot happen, such as an earlier death",
        **several,
    )
    outcome.add_argument("--competing-event", metavar="COL", help="or a 0/1 column that marks such an event")
    outcome.add_argument(
        "--censor-value",
        dest="censor_values",
        metavar="CODE",
        help="codes besides 0 that are censored",
        **several,
    )
    outcome.add_argument(
        "--entry",
        metavar="COL",
        help="the value of --time at which follow-up began, e.g. the age at entry; --at counts from there",
    )
    outcome.add_argument("--start", metavar="COL", help="with --end, two dates in place of --time")
    outcome.add_argument("--end", metavar="COL", help="the date of the event or of censoring")
    outcome.add_argument("--date-format", metavar="FORMAT", help="e.g. %%d/%%m/%%Y")
    outcome.add_argument(
        "--where", metavar="COL=VALUE", help="use only such rows, e.g. of one kind of event", **several
    )
    outcome.add_argument(
        "--drop-incomplete", action="store_true", help="leave out rows without a valid outcome"
    )
    outcome.add_argument(
        "--repeats", choices=("keep", "drop"), help="rows that repeat an earlier one exactly"
    )


def add_threat_options(parser: ArgumentParser, default: str) -> None:
    group = parser.add_argument_group("measurement error", default)
    repeated: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    group.add_argument(
        "--uncertainty",
        metavar="COL=SPEC",
        type=_statement,
        help="random error, e.g. sbp=sd:10 creatinine=cv:5%%,bias:2%% "
        "smoker=sens:0.9,spec:0.98 grade=wrong:5%%",
        **repeated,
    )
    group.add_argument(
        "--replicates",
        metavar="FILE",
        help="learn it from second readings of these patients, or from two rows for each patient of a "
        "precision study; FILE.xlsx:SHEET names a sheet, and FILE.RData:NAME a data frame",
    )
    group.add_argument(
        "--reference", choices=("first", "second"), help="the reading that is the true value, if either is"
    )
    group.add_argument(
        "--box",
        metavar="LEVEL",
        type=_level,
        help="in place of --tolerance, limits that hold a patient's random errors this often, e.g. 0.95",
    )
    group.add_argument(
        "--tolerance",
        metavar="COL=AMOUNT",
        type=_tolerance,
        help="a hard limit on a column's error, in its own units (age=1) or as a share (creatinine=10%%)",
        **repeated,
    )
    group.add_argument(
        "--range",
        metavar="COL=LOW:HIGH",
        type=_range,
        help="valid values, e.g. age=18: or spo2=0:100",
        **repeated,
    )
    group.add_argument("--fixed", metavar="COL", help="a column that is never wrong", **repeated)
    group.add_argument(
        "--category-changes", metavar="N", type=int, help="how many of a patient's categories may be wrong"
    )


def add_reading_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file")
    group.add_argument(
        "--encoding", metavar="NAME", help="of the file's text, e.g. cp1252 (default: as it states, or utf-8)"
    )
    group.add_argument("--sheet", metavar="NAME", help="of a workbook, or a data frame in a file of R")
    for flag, metavar, meaning in (
        ("--decimal", "[COL=]MARK", "the decimal mark, . or , where the cells do not show it"),
        ("--missing", "[COL=]TEXT", "a code for a missing value, in every column or in one, e.g. age=999"),
        ("--real", "[COL=]TEXT", "a value that only looks like such a code, e.g. region=NA"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", help=meaning)
    rows: dict[str, Any] = {"metavar": "ROW", "type": int, "action": "extend", "nargs": "+"}
    group.add_argument("--skip-row", dest="skip_rows", help="a row that is no patient, by its number", **rows)
    group.add_argument("--keep-row", dest="keep_rows", help="one that is, although it looks odd", **rows)
    group.add_argument(
        "--recode",
        metavar=("COL", "OLD", "NEW"),
        action="append",
        nargs=3,
        help="read a cell as something else, e.g. crp '<0.1' 0.05",
    )


def threat_options(arguments: Namespace) -> dict[str, Any]:
    """The arguments of a `Threat` that were given."""
    given = {
        "tolerance": _by_column("--tolerance", arguments.tolerance),
        "ranges": _by_column("--range", arguments.range),
        "fixed": arguments.fixed,
    }
    given = {key: value for key, value in given.items() if value}
    changes = arguments.category_changes
    return given if changes is None else given | {"category_changes": changes}


def uncertainty_options(arguments: Namespace) -> dict[str, Any]:
    """Those of the keywords `uncertainty`, `replicates`, `reference` and `box` that were given."""
    given = {name: getattr(arguments, name) for name in ("replicates", "reference", "box")}
    given["uncertainty"] = _by_column("--uncertainty", arguments.uncertainty) or None
    return {name: value for name, value in given.items() if value is not None}


def file_options(arguments: Namespace, names: Any) -> dict[str, Any]:
    """Those of the options `names` that were given."""
    given = {name: getattr(arguments, name) for name in names if getattr(arguments, name)}
    if "recode" in given:
        given["recode"] = {}
        for column, old, new in arguments.recode:
            given["recode"].setdefault(column, {})[old] = new
    return given


def _by_column(option: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f'{option}: "{name}" is given twice. Keep one.')
    return dict(pairs)


def _statement(text: str) -> tuple[str, str]:
    # A column's name may hold "=" or ":", and so may a level in the statement.
    found = re.fullmatch(r"(.+?)=(\s*[a-z]+(?:\.[^:]+)?\s*:.*)", text, re.IGNORECASE) or re.fullmatch(
        r"(.+?)=(.+)", text
    )
    if not found or (found[1].strip().lower() in _KINDS and ":" not in found[2]):
        raise ArgumentTypeError(
            f"{text!r}: write COL=SPEC without spaces, such as sbp=sd:10, creatinine=cv:5%,bias:2% or "
            "smoker=sens:0.9,spec:0.98"
        )
    return found[1], found[2]


def _level(text: str) -> float:
    try:
        level = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        level = 0
    if not 0 < level < 1:
        raise ArgumentTypeError(f"{text!r}: give a chance between 0 and 1, such as 0.95")
    return level


def _tolerance(text: str) -> tuple[str, float | str]:
    column, _, amount = text.rpartition("=")
    try:
        size = float(amount.strip().removeprefix("±").removesuffix("%"))
    except ValueError:
        column = ""
    if not column:
        raise ArgumentTypeError(f"{text!r}: write COL=AMOUNT, such as age=1 or creatinine=10%")
    return column, amount.strip() if "%" in amount or amount.strip().startswith("+") else size


def _range(text: str) -> tuple[str, list[float | None]]:
    column, _, ends = text.rpartition("=")
    try:
        low, high = (float(end) if end.strip() else None for end in ends.split(":"))
    except ValueError:
        column = ""
    if not column:
        raise ArgumentTypeError(f"{text!r}: write COL=LOW:HIGH, such as spo2=0:100 or age=18:")
    return column, [low, high]
