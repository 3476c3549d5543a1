"""``robustsurv assess``."""

import json
import math
import shlex
import sys
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands.options.files import (
    add_outcome_options,
    add_reading_options,
    add_threat_options,
    file_options,
    threat_options,
)
from robustsurv.commands.options.running import add_execution_options

_HOW_TO_STATE = "State yours with --tolerance or --category-changes."


def add_parser(commands: Any) -> None:
    summary = "choose and fit a model for your own cohort, and say how far it can be trusted"
    parser = commands.add_parser("assess", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("file", metavar="FILE", type=Path, help="CSV, TSV, Parquet or xlsx")
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    add_outcome_options(parser)
    question = parser.add_argument_group("the question", "Changing these trains nothing again.")
    question.add_argument(
        "--at", metavar="TIME", type=_time, help="the horizon (default: a round, well-followed time)"
    )
    question.add_argument(
        "--threshold",
        metavar="P",
        type=_probability,
        help="the risk by then at which you would act, e.g. 0.2",
    )
    question.add_argument(
        "--time-unit",
        metavar="WORD",
        help="of the file's times, e.g. months (default: as the column is named)",
    )
    question.add_argument(
        "--by", metavar="COL", help="subgroups; the column need not be a feature", **several
    )
    question.add_argument("--cohort-name", metavar="TEXT", help="for the page (default: the file's name)")
    question.add_argument(
        "--outcome-name", metavar="TEXT", help="for the page and the model, e.g. 'recurrence or death'"
    )
    columns = parser.add_argument_group("columns")
    columns.add_argument("--id", metavar="COL", help="the patient, whose rows stay in one split")
    columns.add_argument("--drop", metavar="COL", help="leave a column out", **several)
    columns.add_argument("--only", metavar="COL", help="leave out all columns but these", **several)
    columns.add_argument("--keep", metavar="COL", help="use one that looks like a leak or an id", **several)
    columns.add_argument("--category", dest="categories", metavar="COL", help="read it as levels", **several)
    columns.add_argument("--number", dest="numbers", metavar="COL", help="read it as numbers", **several)
    add_threat_options(parser, "Only --tolerance and --category-changes state an error. None is assumed.")
    add_reading_options(parser)
    parser.add_argument(
        "--dir", type=Path, help="receives data/ and results/ (default: FILE's stem-assessment)"
    )
    parser.add_argument(
        "--set", metavar="KEY=VALUE", default=[], help="as for benchmark, e.g. 'methods=[cox,rsf]'", **several
    )
    add_execution_options(parser)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    from robustsurv.assessment import assess
    from robustsurv.benchmark.engine.workflow import run_workflow
    from robustsurv.benchmark.paths import RESULTS

    folder = arguments.dir or assess.default_folder(arguments.file)
    assess.check_folder(folder)
    parameters, replaces = _checked_parameters(arguments), assess.holds_assessment(folder)
    status = run_workflow(
        parameters,
        folder,
        RESULTS,
        profile=arguments.profile,
        cores=arguments.cores,
        dry_run=arguments.dry_run,
        on_start=lambda: assess.claim_folder(folder, parameters),
        at_end={assess.PARAMETERS_FILE: assess.parameters_text(parameters)} if replaces else None,
    )
    if status != 0 and replaces:
        print(f"{folder} still holds the earlier assessment, unchanged.", file=sys.stderr)
    if status == 0 and not arguments.dry_run:
        _conclude(folder / RESULTS, parameters)
    return status


def _checked_parameters(arguments: Namespace) -> dict[str, Any]:
    """Read the file here as well, so that a mistake is reported before any job; and say how it was read."""
    from robustsurv.assessment.assess import (
        DATASET,
        assessment_parameters,
        check_cohort,
        check_defences,
        describe_horizon,
        flags_with_tolerance,
    )
    from robustsurv.benchmark.parameters import validate
    from robustsurv.data.files.cohort import read_cohort
    from robustsurv.data.files.options import CohortOptions
    from robustsurv.data.files.text import quoted
    from robustsurv.data.files.tolerances import match_threat
    from robustsurv.data.threat_words import describe_threat

    file = {"path": str(arguments.file.absolute()), **file_options(arguments, CohortOptions.model_fields)}
    asked = file_options(arguments, ("at", "threshold", "time_unit", "by", "outcome_name"))
    # A file's name need not be valid Unicode.
    asked["cohort_name"] = (arguments.cohort_name or arguments.file.name).encode(errors="replace").decode()
    parameters = assessment_parameters(file, threat_options(arguments), arguments.set, asked)
    unmatched = validate(parameters)
    options = unmatched.files[DATASET].model_dump(exclude={"path"})
    cohort = read_cohort(arguments.file, by=unmatched.assessment.by, **options)
    if flags := flags_with_tolerance(cohort, unmatched):
        options["numbers"] = parameters["files"][DATASET]["numbers"] = [*options["numbers"], *flags]
        cohort = read_cohort(arguments.file, by=unmatched.assessment.by, **options)
    numeric = list(cohort.features.select_dtypes("number"))
    categories = list(cohort.features.select_dtypes("category"))
    parameters["threat"] = match_threat(
        parameters["threat"], cohort.features.columns, numeric, cohort.dropped
    )
    checked = validate(parameters)
    check_cohort(arguments.file, cohort, checked)
    check_defences(checked)
    threat = checked.settings(DATASET).full_threat
    left_out: dict[str, list[str]] = {}
    for name, reason in cohort.dropped.items():
        left_out.setdefault(reason, []).append(name)
    competing = f", {count:,} competing events" if (count := cohort.outcomes.competes.sum()) else ""
    lines = [
        f"{arguments.file}: {len(cohort.patient):,} rows, {cohort.patient.max() + 1:,} patients, "
        f"{cohort.outcomes.event.sum():,} events{competing}.",
        describe_horizon(cohort, checked),
        f"Numbers: {quoted(numeric, 30) or 'none'}.",
        f"Categories: {quoted(categories, 30) or 'none'}.",
        *(f"Left out {quoted(names, 30)}: {reason}." for reason, names in left_out.items()),
        *cohort.remarks,
        *cohort.cautions,
        describe_threat(threat) + ("" if threat.allows_error else f" {_HOW_TO_STATE}"),
    ]
    print("\n".join(lines), file=sys.stderr, flush=True)
    return parameters


def _conclude(results: Path, parameters: dict[str, Any]) -> None:
    from robustsurv.benchmark.parameters import validate
    from robustsurv.benchmark.paths import FINDINGS

    checked = validate(parameters)
    if checked.recommend:
        print(json.loads((results / FINDINGS).read_bytes())["printed"])
        print(f"\n{_how_to_predict(results, json.loads((results / 'recommendation.json').read_bytes()))}")
    report = results / checked.pages["findings" if checked.recommend else "report"]
    print(f"The report: {report.resolve()}" if report.exists() else f"Results are in {results.resolve()}")


def _how_to_predict(results: Path, advice: dict[str, Any]) -> str:
    from robustsurv.wording import duration

    if not advice["loadable"]:
        return (
            "This model needs your own code, so `robustsurv predict` cannot open its file. In Python it is "
            f"robustsurv.assessment.assessed.read_assessed({str(results)!r}, plugins=True).model."
        )
    at, model = advice["horizon"], shlex.quote(str(results / "model"))
    asked = f"--at {at:g}" + (f" --threshold {advice['threshold']:g}" if advice["threshold"] else "")
    when = duration(at, advice["time_unit"]) + " from entry" * ("entry" in advice["outcome"])
    return f"To predict at {when}: robustsurv predict {model} FILE {asked}"


def _time(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise ArgumentTypeError(f"{text!r}: give a number above 0 in the file's unit of time, such as 60")
    return float(text)


def _probability(text: str) -> float:
    if not 0 < _number(text) < 1:
        raise ArgumentTypeError(f"{text!r}: give a probability between 0 and 1, such as 0.2 for 20%")
    return float(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
