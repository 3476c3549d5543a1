"""``robustsurv assess``."""

import json
import math
import os
import shlex
import sys
from argparse import ArgumentTypeError, Namespace
from contextlib import chdir
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robustsurv.commands import load_libraries
from robustsurv.commands.options.files import (
    add_outcome_options,
    add_reading_options,
    add_threat_options,
    file_options,
    threat_options,
    uncertainty_options,
)
from robustsurv.commands.options.running import add_execution_options
from robustsurv.data.files import FORMATS

if TYPE_CHECKING:
    from robustsurv.assessment.assess import Assessment

# Settings that ask for nothing of the benchmark.
_NO_TABLES = {"report": False, "seeds": 1, "recommend": True}


def add_parser(commands: Any) -> None:
    summary = "choose and fit a model for your own cohort, and say how far it can be trusted"
    parser = commands.add_parser("assess", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("file", metavar="FILE", type=Path, help=FORMATS)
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
    parser.add_argument_group("the model", "By default it is chosen among several methods.").add_argument(
        "--formula",
        metavar="TEXT",
        help="fit this Cox model instead, e.g. 'age + log(bili) + ns(albumin, df=3) + sex * stage + "
        "strata(centre)'",
    )
    columns = parser.add_argument_group("columns")
    columns.add_argument("--id", metavar="COL", help="the patient, whose rows stay in one split")
    columns.add_argument("--drop", metavar="COL", help="leave a column out", **several)
    columns.add_argument("--only", metavar="COL", help="leave out all columns but these", **several)
    columns.add_argument("--keep", metavar="COL", help="use one that looks like a leak or an id", **several)
    columns.add_argument("--category", dest="categories", metavar="COL", help="read it as levels", **several)
    columns.add_argument("--number", dest="numbers", metavar="COL", help="read it as numbers", **several)
    add_threat_options(
        parser, "None is assumed. Random errors train nothing again, unless they make a --box."
    )
    add_reading_options(parser)
    parser.add_argument("--dir", type=Path, help="receives results/ (default: FILE's stem-assessment)")
    parser.add_argument(
        "--set", metavar="KEY=VALUE", default=[], help="as for benchmark, e.g. 'methods=[cox,rsf]'", **several
    )
    parser.add_argument(
        "--tables",
        action="store_true",
        help="also write the benchmark's tables for the candidates, on one split",
    )
    add_execution_options(parser)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    load_libraries()
    from robustsurv.assessment.assess import Assessment
    from robustsurv.assessment.fit_cache import FitCache
    from robustsurv.assessment.folder import check_folder, holds_assessment
    from robustsurv.benchmark.paths import FITS, RESULTS
    from robustsurv.data.files.source import Source

    folder = arguments.dir or Path(f"{Path(arguments.file.name.removesuffix('.gz')).stem}-assessment")
    check_folder(folder)
    options, others = _options(arguments)
    _find_plugins(options)
    assessment = Assessment.checked(Source(arguments.file), options, FitCache(folder.absolute() / FITS))
    parameters, replaces = benchmark_parameters(assessment, others), holds_assessment(folder)
    print(assessment.describe(), file=sys.stderr, flush=True)
    profile = arguments.profile or os.environ.get("SNAKEMAKE_PROFILE") or "default"
    if arguments.tables or profile != "default" or _NO_TABLES | others != _NO_TABLES:
        status = _in_the_workflow(assessment, parameters, folder, arguments)
        is_written = status == 0
    else:
        status = _in_memory(assessment, parameters, folder, arguments)
        is_written = status == 0 or not replaces
    if replaces and not is_written:
        print(f"{folder} still holds the earlier assessment, unchanged.", file=sys.stderr)
    if is_written and not arguments.dry_run:
        _conclude(folder / RESULTS, parameters)
    return status


def _options(arguments: Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `assess`, and the settings that only the benchmark knows."""
    from robustsurv.assessment.folder import DATASET
    from robustsurv.assessment.settings import AssessmentParameters, Question
    from robustsurv.benchmark.parameters import Parameters, parse_setting
    from robustsurv.data.files.options import CohortOptions
    from robustsurv.sections import check_names, overlay

    options = file_options(arguments, [*CohortOptions.model_fields, *Question.model_fields])
    if arguments.formula is not None:
        options["formula"] = arguments.formula
    if arguments.cohort_name:  # which need not be valid Unicode
        options["cohort_name"] = arguments.cohort_name.encode(errors="replace").decode()
    settings: dict[str, Any] = reduce(overlay, map(parse_setting, arguments.set), {})
    check_names("key", settings, Parameters.model_fields, "parameters")
    others = {
        key: settings.pop(key) for key in list(settings) if key not in AssessmentParameters.model_fields
    }
    for key in ("files", "per_dataset"):
        if isinstance(own := others.get(key), dict) and isinstance(own.get(DATASET), dict):
            settings = overlay(settings, own.pop(DATASET))
            others = {name: value for name, value in others.items() if name != key or own}
    return overlay(options | threat_options(arguments) | uncertainty_options(arguments), settings), others


def _find_plugins(options: dict[str, Any]) -> None:
    """In the current folder first, and by their present text, as a job does."""
    from robustsurv.assessment.settings import AssessmentParameters, read_options
    from robustsurv.benchmark.keys import covered_code, drop_bytecode
    from robustsurv.benchmark.paths import import_folders
    from robustsurv.benchmark.specs.base import Dependencies
    from robustsurv.sections import validated

    if uses := validated(AssessmentParameters, read_options(options)[1]).plugin_uses():
        named = tuple((use.kind, use.source) for use in uses)
        sources = covered_code(Dependencies("inspect_plugins", named), Path.cwd()).sources
        drop_bytecode({name: source.path for name, source in sources.items()})
        sys.path[:0] = import_folders(Path.cwd())


def benchmark_parameters(assessment: "Assessment", others: dict[str, Any]) -> dict[str, Any]:
    """Those of a run that makes this assessment, with tables of its candidates beside it."""
    from robustsurv.assessment.folder import DATASET
    from robustsurv.assessment.settings import RANDOM_ERRORS
    from robustsurv.benchmark.parameters import side_tables, validate
    from robustsurv.sections import overlay

    file = {
        "path": str(Path(str(assessment.source)).absolute()),
        **assessment.reading.model_dump(exclude_unset=True),
    }
    own = {"datasets": [DATASET], "files": {DATASET: file}, **assessment.given}
    if errors := assessment.errors:
        random = {name: assessment.random[name] for name in RANDOM_ERRORS}
        if errors.replicates:  # a job runs in the assessment's folder
            random["replicates"] = str(Path(random["replicates"]).absolute())
        own = overlay(own, {"assessment": random})
    parameters = overlay(own, side_tables(assessment.parameters, assessment.reading.competing, others))
    validate(parameters)
    return parameters


def _in_memory(
    assessment: "Assessment", parameters: dict[str, Any], folder: Path, arguments: Namespace
) -> int:
    """If a fit fails, the choice is made without its method, but replaces no earlier assessment."""
    from robustsurv.assessment.assess import failure_message
    from robustsurv.assessment.folder import claim_folder, holds_assessment, write_folder
    from robustsurv.benchmark.engine.privacy import hide_cohorts
    from robustsurv.benchmark.engine.store import locked
    from robustsurv.benchmark.parameters import validate
    from robustsurv.wording import counted, listed

    missing = {name: count for name, count in assessment.validation.missing().items() if count}
    work = f"{counted(sum(missing.values()), 'fit')} to make, of {listed(missing)}."
    print(work if missing else "The candidates' fits are kept from before.", file=sys.stderr, flush=True)
    if arguments.dry_run:
        return 0
    hide_cohorts(validate(parameters))
    with locked(folder):
        claim_folder(folder, assessment.settings)
        found = assessment.run(arguments.cores)
        for name, cause in found.failures.items():
            print(f"robustsurv: {failure_message(name, cause)}", file=sys.stderr)
        if not (found.failures and holds_assessment(folder)):
            clear = partial(_withdraw_tables, folder.absolute())
            write_folder(folder, found.findings, found.stored(), assessment.settings, clear)
    return 1 if found.failures else 0


def _withdraw_tables(folder: Path) -> None:
    """Those of an earlier assessment would pass as the new one's. A user's own files stay."""
    from robustsurv.benchmark.engine.costs import withdraw_costs
    from robustsurv.benchmark.engine.publishing import summary_places, withdraw
    from robustsurv.benchmark.paths import PAGE_NAMES, RESULTS

    with chdir(folder):
        withdraw_costs(RESULTS)
        withdraw(summary_places("tables", RESULTS), set_aside=False)
        withdraw(summary_places("report", RESULTS, "benchmark.html"), set_aside=False)
        for name in PAGE_NAMES:
            (RESULTS / name).unlink(missing_ok=True)


def _in_the_workflow(
    assessment: "Assessment", parameters: dict[str, Any], folder: Path, arguments: Namespace
) -> int:
    """The assessment is then one of the benchmark's jobs, and shares its fits with `_in_memory`."""
    from robustsurv.assessment.folder import SETTINGS, as_text, claim_folder, holds_assessment
    from robustsurv.benchmark.engine.publishing import remember, summary_places
    from robustsurv.benchmark.engine.workflow import run_workflow
    from robustsurv.benchmark.parameters import validate
    from robustsurv.benchmark.paths import RESULTS

    checked, replaces = validate(parameters), holds_assessment(folder)
    _check_splits(assessment, checked.seeds)
    settings = checked.model_dump(mode="json", exclude_unset=True) | assessment.settings

    def start() -> None:
        claim_folder(folder, settings)
        if replaces:  # which the workflow would take for a user's files, unless it wrote them itself
            with chdir(folder):
                places = summary_places("recommend", RESULTS, checked.pages["recommend"])
                remember(places, places)

    return run_workflow(
        parameters,
        folder,
        RESULTS,
        profile=arguments.profile,
        cores=arguments.cores,
        dry_run=arguments.dry_run,
        on_start=start,
        at_end={SETTINGS: as_text(settings)} if replaces else None,
    )


def _check_splits(assessment: "Assessment", seeds: int) -> None:
    """Refuse what the benchmark's jobs would: too few rows to divide."""
    from robustsurv.data.splits import assign_parts
    from robustsurv.errors import InputError

    cohort = assessment.validation.folds.cohort
    try:
        for seed in range(seeds):
            training = cohort.frame[assign_parts(cohort, assessment.parameters.data.shares, seed) == 0]
            for name in training.columns[training.isna().all()]:
                raise InputError(f'column "{name}" has too few values to learn from. Use --drop.')
    except InputError as error:
        raise InputError(f"{assessment.source}: {error.for_command_line()}") from None


def _conclude(results: Path, parameters: dict[str, Any]) -> None:
    from robustsurv.benchmark.parameters import validate
    from robustsurv.benchmark.paths import FINDINGS

    checked = validate(parameters)
    if checked.recommend:
        print(json.loads((results / FINDINGS).read_bytes())["printed"])
        print(f"\n{_how_to_predict(results, json.loads((results / 'recommendation.json').read_bytes()))}")
    report = results / checked.pages["recommend" if checked.recommend else "report"]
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
