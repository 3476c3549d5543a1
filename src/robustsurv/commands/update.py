"""``robustsurv update``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands import load_libraries
from robustsurv.commands.options.validation import add_validation_options, validation_options
from robustsurv.errors import InputError


def add_parser(commands: Any) -> None:
    summary = "refit a model's baseline, or its slope too, on a local cohort, and perhaps add inputs"
    parser = commands.add_parser("update", help=summary, description=summary.capitalize() + ".")
    group = parser.add_argument_group("the update")
    group.add_argument(
        "--refit",
        choices=("baseline", "slope"),
        default="baseline",
        help="baseline (the default) mends risks that are too high or low, and slope also too extreme ones",
    )
    group.add_argument(
        "--add",
        metavar="COL",
        action="extend",
        nargs="+",
        default=[],
        help="further inputs, such as a new marker",
    )
    group.add_argument(
        "--out",
        metavar="FILE",
        type=Path,
        required=True,
        help="the updated model; for an equation, a .yaml file",
    )
    report = add_validation_options(parser)
    report.add_argument("--dir", type=Path, help="also write the report, with its figures and tables, there")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    load_libraries()
    from robustsurv.assessment.application import Opened
    from robustsurv.assessment.model_source import prints_to_stderr
    from robustsurv.assessment.page.folder import VALIDATION, check_report_folder, write_report
    from robustsurv.assessment.page.opening import plain_summary
    from robustsurv.assessment.update import check_destination, update
    from robustsurv.data.files.source import Source

    out: Path = arguments.out
    with prints_to_stderr():
        opened: Any = Opened.of(arguments.model, "update", arguments.model_name)
        check_destination(out, opened.model)
        if out.exists() and out.samefile(opened.code_or_file):
            raise InputError(f"--out {out}: the update is made from this file. Name another.")
        if arguments.dir:
            check_report_folder(arguments.dir, VALIDATION)
        source, options = Source(arguments.file, keywords=False), validation_options(arguments)
        updated = update(opened, source, refit=arguments.refit, add=arguments.add, **options)
        updated.save(out)
        page = arguments.dir and write_report(updated.findings, arguments.dir)
    print(f"{plain_summary(updated.findings)}\n\nThe updated model: {out.resolve()}")
    if getattr(opened.model, "needs_pickle", False):
        print("No file holds the original's code. Open it with robustsurv.load(FILE, model=the_original).")
    print(f"The report: {page.resolve()}" if page else "For a report with figures, give --dir.")
    return 0
