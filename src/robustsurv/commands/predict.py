"""``robustsurv predict``."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands import load_libraries
from robustsurv.commands.options.files import (
    add_model_argument,
    add_reading_options,
    add_threat_options,
    file_options,
    threat_options,
    uncertainty_options,
)
from robustsurv.data.files import FORMATS


def add_parser(commands: Any) -> None:
    summary = "print each patient's survival, incidence or score, and how far your errors can move it, as CSV"
    parser = commands.add_parser("predict", help=summary, description=summary[0].upper() + summary[1:] + ".")
    add_model_argument(parser)
    parser.add_argument("file", metavar="FILE", type=Path, help=FORMATS)
    parser.add_argument(
        "--at",
        metavar="TIME",
        type=float,
        action="extend",
        nargs="+",
        default=[],
        help="in the model's unit (default for an equation: its own times, or else its score)",
    )
    parser.add_argument(
        "--threshold",
        metavar="P",
        type=float,
        help="a probability of the event by --at, e.g. 0.2, or a score's points, e.g. 15: say how likely "
        "each patient is to cross it, who stays on their side, or with no error stated, what error would "
        "take them across",
    )
    parser.add_argument(
        "--points",
        action="store_true",
        help="give the score in place of probabilities, and take --threshold in points (default for a model "
        "that has only a score)",
    )
    parser.add_argument("--id", metavar="COL", help="the column to repeat (default: as in the assessment)")
    parser.add_argument(
        "--extrapolate",
        action="store_true",
        help="give numbers even for rows and times unlike the training data",
    )
    add_threat_options(
        parser, "By default, what was stated for the model, if anything. Each option replaces its part."
    )
    add_reading_options(parser)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    load_libraries()
    from robustsurv.assessment.model_source import open_model, prints_to_stderr
    from robustsurv.assessment.predict import predict_file
    from robustsurv.data.files.options import ReadingOptions
    from robustsurv.pages.tables import write_csv

    with prints_to_stderr():
        predictions = predict_file(
            open_model(arguments.model),
            arguments.file,
            arguments.at,
            id_column=arguments.id,
            threat=threat_options(arguments),
            reading=file_options(arguments, ReadingOptions.model_fields),
            extrapolate=arguments.extrapolate,
            threshold=arguments.threshold,
            cause=arguments.cause,
            points=arguments.points,
            **uncertainty_options(arguments),
        )
    print(*predictions.remarks, sep="\n", file=sys.stderr)
    write_csv(predictions.table, sys.stdout.buffer)  # type: ignore[arg-type]
    return 0 if predictions.complete else 1
