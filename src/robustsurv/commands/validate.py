"""``robustsurv validate``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands import load_libraries
from robustsurv.commands.options.validation import add_validation_options, validation_options


def add_parser(commands: Any) -> None:
    summary = "compare a model's risks with a cohort's outcomes, or with another model's, and write a report"
    parser = commands.add_parser("validate", help=summary, description=summary.capitalize() + ".")
    report, other = add_validation_options(parser), parser.add_argument_group("a second model")
    other.add_argument(
        "--against", metavar="MODEL", help="to score on the same patients, with paired intervals"
    )
    other.add_argument("--against-name", metavar="TEXT", help="for the report")
    other.add_argument("--against-cause", metavar="N", type=int, help="as --cause is for the first")
    other.add_argument("--against-time-unit", metavar="WORD", help="if it does not state its own")
    report.add_argument(
        "--dir",
        type=Path,
        default=Path("validation"),
        help="receives report.html, validation.json, figures/ and tables/ (default: validation)",
    )
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    load_libraries()
    from robustsurv.assessment.model_source import prints_to_stderr
    from robustsurv.assessment.page.folder import PAGE
    from robustsurv.assessment.page.opening import plain_summary
    from robustsurv.assessment.validate import validate
    from robustsurv.data.files.source import Source

    with prints_to_stderr():
        findings = validate(
            arguments.model,
            Source(arguments.file, keywords=False),
            directory=arguments.dir,
            **{name: value for name, value in vars(arguments).items() if name.startswith("against")},
            **validation_options(arguments),
        )
    print(f"{plain_summary(findings)}\n\nThe report: {(arguments.dir / PAGE).resolve()}")
    return 0
