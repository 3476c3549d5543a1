"""The benchmark's parameters for one user's cohort, and the checks that come before any job."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.folds import Folds, check_competitors
from robustsurv.assessment.question import horizon, time_unit
from robustsurv.benchmark.parameters import parse_setting, validate
from robustsurv.benchmark.paths import RESULTS, SUMMARIES
from robustsurv.benchmark.schema import Parameters
from robustsurv.data.files.cohort import FileCohort
from robustsurv.data.files.subgroups import read_subgroups
from robustsurv.data.files.text import matches
from robustsurv.data.movable import movable_columns
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import level_numbers
from robustsurv.data.splits import Cohort, assign_parts
from robustsurv.errors import InputError
from robustsurv.sections import overlay
from robustsurv.threat import Threat
from robustsurv.wording import duration
from robustsurv.writing import write_whole

DATASET = "cohort"
# Marks a folder as an assessment's, and says how it was made.
PARAMETERS_FILE = "assessment.json"
# What holds patients' rows or times, or can quote a cell in an error.
_PRIVATE = ("/data/store/", "/logs/", "/.snakemake/", "/results/store/", "/results/model")


def assessment_parameters(
    file: Mapping[str, Any],
    threat: Mapping[str, Any],
    settings: Sequence[str] = (),
    assessment: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`file` is an entry of ``files``, `threat` and `assessment` sections, and a setting ``KEY=VALUE``.

    An input may be wrong only by a tolerance, a change of category, or a ``training.eps`` among the settings.
    """
    competing = file.get("competing_values") or file.get("competing_event")
    reference = "aalen_johansen" if competing else "kaplan_meier"
    defended = ["additive_separation"] if Threat(**threat).allows_error else []
    exact = {
        "datasets": [DATASET],
        "files": {DATASET: dict(file)},
        "methods": ["cox", "additive", *defended, "boosting", reference],
        # The choice fits each candidate 16 times, and this search is by far the slowest of them.
        "per_method": {name: {"options": {"quick": True}} for name in defended},
        "seeds": 1,  # of the benchmark's tables, which play no part in the choice
        "attacks": ["random"],  # the tables need one, and at eps 0 it gives the clean scores
        "eps": [0],
        "metrics": ["concordance", "ibs", *([] if competing else ["nll"])],
        "training": {"eps": 0},
        "threat": {"category_changes": 0, **threat},
        "report": False,
        "recommend": True,
        "assessment": {"challengers": ["boosting"], "page": "report.html", **(assessment or {})},
    }
    changes = list(map(parse_setting, settings))
    stated = validate(reduce(overlay, changes, exact))
    return reduce(overlay, [_error_defaults(stated), *changes], exact)


def _error_defaults(stated: Parameters) -> dict[str, Any]:
    """The sizes and attacks that follow from what was `stated`."""
    settings = stated.settings(DATASET)
    threat, eps = settings.threat, settings.training.eps
    attacked: dict[str, Any] = {"attacks": ["fgsm", "strongest", "certified"]}
    if not eps and threat.tolerance and threat.unit().allows_error:
        eps = 1.0
    if eps:
        return attacked | {"eps": [0, eps / 2, eps, 2 * eps], "training": {"eps": eps}}
    if threat.category_changes:  # which are the same at any eps above 0
        return attacked | {"eps": [0, 1], "training": {"eps": 1}, "threat": {"exact_numbers": True}}
    return attacked if any(stated.eps) else {}


def flags_with_tolerance(cohort: FileCohort, parameters: Parameters) -> list[str]:
    """The columns of two numbers that are no categories after all, since they were given a tolerance."""
    declared, found = parameters.files[DATASET].categories, []
    categories = cohort.features.select_dtypes("category")
    for typed in parameters.threat.tolerance:
        for name in (name for name in matches(typed, categories.columns) if not matches(name, declared)):
            levels = [
                cohort.spellings.get(name, {}).get(each, each) for each in categories[name].cat.categories
            ]
            if len(levels) == 2 and np.isfinite(level_numbers(levels)).all():
                found.append(name)
    return found


def check_defences(parameters: Parameters) -> None:
    """Refuse a defended method that has no error to be trained against."""
    if parameters.settings(DATASET).full_threat.allows_error:
        return
    for name in parameters.methods:
        method = parameters.method(name)
        if method.defences and "threat" not in method.options | method.tried:
            raise InputError(
                f'methods: "{name}" is trained against measurement error, and none was stated. Say how wrong '
                "the inputs may be with --tolerance COL=AMOUNT or --category-changes N, or leave it out."
            )


def check_cohort(path: Path, cohort: FileCohort, parameters: Parameters) -> None:
    """Refuse what a job would: too few rows to divide, tolerances that they rule out, and bad subgroups."""
    settings = parameters.settings(DATASET)
    rows = Cohort(cohort.features, cohort.outcomes, np.ones(len(cohort.patient)), cohort.patient)
    try:
        check_competitors(rows)
        for seed in range(parameters.seeds):
            part = assign_parts(rows, settings.data.shares, seed)
            for name in cohort.features.columns[cohort.features[part == 0].isna().all()]:
                raise InputError(f'column "{name}" has too few values to learn from. Use --drop.')
            if settings.threat.tolerance:
                training = cohort.features[part == 0].drop(columns=list(settings.data.drop), errors="ignore")
                movable_columns(settings.threat.unit(), Preprocessor().fit(training))
        if parameters.recommend:
            Folds.of(rows, parameters.assessment.folds)
    except InputError as error:
        raise InputError(f"{path}: {error.for_command_line()}") from None
    if by := parameters.assessment.by:
        read_subgroups(path, parameters.files[DATASET].model_dump(exclude={"path"}), by, cohort.row_numbers)


def describe_horizon(cohort: FileCohort, parameters: Parameters) -> str:
    """The unit and the horizon as the jobs will take them. Refuses what they would refuse."""
    asked, divisor = parameters.assessment, parameters.settings(DATASET).data.time_divisor
    unit = time_unit(asked.time_unit, cohort.outcome_columns, divisor)
    entry = cohort.outcome_columns.get("entry")
    at = horizon(asked.at, replace(cohort.outcomes, time=cohort.outcomes.time / divisor), unit, entry)
    chosen = " (chosen from the follow-up; --at gives another)" if asked.at is None else ""
    unknown = "" if unit else " The unit of time is not known: --time-unit names it."
    since = f' from entry ("{entry}")' if entry else ""
    return f'Outcome: "{cohort.outcome_columns["event"]}" by {duration(at, unit)}{since}{chosen}.{unknown}'


def default_folder(file: Path) -> Path:
    return Path(f"{file.stem}-assessment")


def check_folder(folder: Path) -> None:
    """An assessment replaces an earlier one, but never a benchmark's results."""
    results, scores = folder / RESULTS, folder / RESULTS / "metrics.parquet"
    if (folder / PARAMETERS_FILE).exists():
        foreign = scores.exists() and set(pd.read_parquet(scores, columns=["dataset"])["dataset"]) != {
            DATASET
        }
    else:
        foreign = results.is_dir() and any(results.iterdir())
    if foreign:
        raise InputError(f"{results} holds results that are no assessment's. Choose another --dir.")


def holds_assessment(folder: Path) -> bool:
    """Whether an earlier assessment's results lie there. They stay until all new ones are made."""
    summaries = (folder / RESULTS / summary.main for summary in SUMMARIES.values())
    return (folder / PARAMETERS_FILE).exists() and any(map(Path.exists, summaries))


def claim_folder(folder: Path, parameters: Mapping[str, Any]) -> None:
    """Mark the folder as an assessment's, and keep its patients' rows out of git."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".gitignore").open("a+b") as ignored:
        ignored.seek(0)
        present = ignored.read()
        missing = [pattern for pattern in map(str.encode, _PRIVATE) if pattern not in present.splitlines()]
        if missing and present and not present.endswith(b"\n"):
            ignored.write(b"\n")
        ignored.writelines(pattern + b"\n" for pattern in missing)
    if not holds_assessment(folder):
        write_whole(folder / PARAMETERS_FILE, parameters_text(parameters).encode())


def parameters_text(parameters: Mapping[str, Any]) -> str:
    """The content of `PARAMETERS_FILE`."""
    shown = validate(parameters).model_dump(mode="json", exclude_unset=True)
    for file in shown["files"].values():
        file["path"] = Path(file["path"]).name
    return json.dumps(shown, indent=1) + "\n"
