"""``robustsurv validate``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands import load_libraries
from robustsurv.commands.options.validation import add_validation_options, validation_options


def add_parser(commands: Any) -> None:
    summary = "compare a model's risks with a cohort's outcomes, or with another model's, and write a report"
    parser = commands.add_parser("validate", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "--against",
        metavar="MODEL",
        help="a second model, to score on the same patients with paired intervals",
    )
    report = add_validation_options(parser)
    report.add_argument("--against-name", metavar="TEXT", help="the second model's")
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
            against=arguments.against,
            against_name=arguments.against_name,
            directory=arguments.dir,
            **validation_options(arguments),
        )
    print(f"{plain_summary(findings)}\n\nThe report: {(arguments.dir / PAGE).resolve()}")
    return 0
