"""``robustsurv predict``."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands.options.files import (
    add_reading_options,
    add_threat_options,
    file_options,
    threat_options,
)


def add_parser(commands: Any) -> None:
    summary = "print each patient's survival with its guaranteed band, as CSV"
    parser = commands.add_parser("predict", help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.add_argument("model", metavar="MODEL", type=Path, help="results/model, or a file from model.save")
    parser.add_argument("file", metavar="FILE", type=Path, help="CSV, TSV, Parquet or xlsx")
    parser.add_argument(
        "--at",
        metavar="TIME",
        type=float,
        action="extend",
        nargs="+",
        required=True,
        help="in the training unit",
    )
    parser.add_argument("--id", metavar="COL", help="the column to repeat (default: as in the assessment)")
    parser.add_argument(
        "--extrapolate",
        action="store_true",
        help="give numbers even for rows and times unlike the training data",
    )
    add_threat_options(
        parser, "By default, what the model was assessed under. Each option replaces its part."
    )
    add_reading_options(parser)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    from robustsurv.assessment.predict import predict_file
    from robustsurv.benchmark.summary.writing import write_csv
    from robustsurv.data.files.options import ReadingOptions
    from robustsurv.models.saving.files import load

    predictions = predict_file(
        load(arguments.model),
        arguments.file,
        arguments.at,
        id_column=arguments.id,
        threat=threat_options(arguments),
        reading=file_options(arguments, ReadingOptions.model_fields),
        extrapolate=arguments.extrapolate,
    )
    print(*predictions.remarks, sep="\n", file=sys.stderr)
    write_csv(predictions.table, sys.stdout.buffer)  # type: ignore[arg-type]
    return 0 if predictions.complete else 1
