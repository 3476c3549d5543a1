"""The options with which `validate` and `update` apply a model to a cohort."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands.options.files import (
    add_model_argument,
    add_outcome_options,
    add_reading_options,
    add_threat_options,
    file_options,
    threat_options,
    uncertainty_options,
)
from robustsurv.data.files import FORMATS

_PASSED_ON = (
    "at",
    "threshold",
    "cause",
    "by",
    "time_unit",
    "model_time_unit",
    "drop_refused",
    "extrapolate",
    "model_name",
    "cohort_name",
    "outcome_name",
)


def add_validation_options(parser: ArgumentParser) -> Any:
    """Gives the group of the options on the report."""
    add_model_argument(parser)
    parser.add_argument("file", metavar="FILE", type=Path, help=FORMATS)
    several: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "COL", "default": []}
    add_outcome_options(parser)
    question = parser.add_argument_group("the question")
    question.add_argument("--at", metavar="TIME", type=float, required=True, help="in the model's unit")
    question.add_argument(
        "--threshold", metavar="P", type=float, help="the risk by then at which you would act, e.g. 0.2"
    )
    question.add_argument("--by", help="subgroups; a number with many values is cut into thirds", **several)
    question.add_argument("--time-unit", metavar="WORD", help="of the file's times (default: the model's)")
    question.add_argument("--model-time-unit", metavar="WORD", help="for a model that does not state its own")
    rows = parser.add_argument_group("rows that the model has no answer for, or saw nothing like")
    rows.add_argument("--drop-refused", action="store_true", help="leave them out, and count them")
    rows.add_argument("--extrapolate", action="store_true", help="score those that it saw nothing like")
    columns = parser.add_argument_group("columns", "The model decides its inputs, and the rest are ignored.")
    columns.add_argument("--id", metavar="COL", help="the patient, if some have several rows")
    columns.add_argument("--category", dest="categories", help="read a --by column as levels", **several)
    columns.add_argument("--number", dest="numbers", help="read a --by column as numbers", **several)
    for flag in ("--drop", "--only", "--keep"):
        columns.add_argument(flag, help="as for assess; needed only to answer a question", **several)
    add_threat_options(parser, "By default, what was stated for the model. Each option replaces its part.")
    add_reading_options(parser)
    report = parser.add_argument_group("the report")
    report.add_argument("--model-name", metavar="TEXT", help="default: its own, or its file's")
    report.add_argument("--cohort-name", metavar="TEXT", help="default: the file's name")
    report.add_argument(
        "--outcome-name", metavar="TEXT", help="e.g. 'recurrence or death' (default: as the model names it)"
    )
    return report


def validation_options(arguments: Namespace) -> dict[str, Any]:
    """As the keywords of the two functions."""
    from robustsurv.data.files.options import CohortOptions

    return {
        **{name: getattr(arguments, name) for name in _PASSED_ON},
        **threat_options(arguments),
        **uncertainty_options(arguments),
        **file_options(arguments, CohortOptions.model_fields),
    }
