"""An assessment's folder: the files for its reader in ``results/``, and its rows in a store below that.

The store has a folder for each assessment, with a receipt of its files' checksums. The benchmark's job
``recommend`` leaves the same. That of recommendation.json leads from the results to their own rows.

An earlier assessment stays until every fit and job has succeeded. The new files are then written beside it,
and renamed into place. Ctrl-C waits for that renaming. A kill within it can leave whole files of both sets,
which the same command mends.
"""

import json
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from robustsurv.archive import read_archive
from robustsurv.assessment.page.folder import PAGE, make_room, read_record, report_files
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment_record import AssessmentRecord, stated_threat
from robustsurv.checksums import digest, file_checksum
from robustsurv.data.splits import Cohort, benchmark_cohort
from robustsurv.errors import InputError, RobustSurvError, UnsupportedError
from robustsurv.methods.candidates import open_stored, store_model
from robustsurv.methods.definition import MethodDefinition
from robustsurv.models.base import SurvivalModel
from robustsurv.models.loading import load
from robustsurv.models.saving import write_model
from robustsurv.outcomes import as_outcomes
from robustsurv.signatures import name_of
from robustsurv.threat import Threat
from robustsurv.writing import write_together, write_whole

# The name of the user's table in assessment.json, and in any tables of the benchmark.
DATASET = "cohort"
# Marks a folder as an assessment's, and says how it was made.
SETTINGS = "assessment.json"
MODEL, RECOMMENDATION = "model", "recommendation.json"
_RESULTS, _RECEIPT, _SCORES = "results", "receipt.json", "metrics.parquet"
_STORE = "store/recommend"
# In the store. The benchmark publishes nothing of this folder.
_ROWS, _FEATURES, _SUBGROUPS = (f"private/{name}.parquet" for name in ("rows", "features", "subgroups"))
_NOTES, _PICKLED = "private/notes.json", "private/model"
_OF_THE_READING = ("dropped", "rows_left_out", "remarks", "cautions", "spellings")
# What holds patients' rows or times, or can quote a cell in an error.
_IGNORED = ("/data/store/", "/logs/", "/.snakemake/", "/results/store/", "/results/model")
_WAY_OUT = "Run `dvc pull`, or the command that made these results."


def check_folder(folder: Path) -> None:
    """An assessment replaces an earlier one, but never a benchmark's results."""
    results = folder / _RESULTS
    if blocking := next((each for each in (results, *results.parents) if each.is_file()), None):
        raise InputError(f"{blocking} is a file, not a folder. Choose another one.")
    if not (folder / SETTINGS).exists():
        foreign = results.is_dir() and any(results.iterdir())
    elif foreign := (results / _SCORES).exists():
        foreign = set(pd.read_parquet(results / _SCORES, columns=["dataset"])["dataset"]) != {DATASET}
    if foreign:
        raise InputError(f"{results} holds results that are no assessment's. Choose another --dir.")


def check_no_tables(folder: Path) -> None:
    """They would pass as the new assessment's. The command knows which files they are, and withdraws them."""
    if (folder / _RESULTS / _SCORES).exists():
        raise InputError(
            f"{folder / _RESULTS} holds the benchmark's tables of an earlier assessment, which would not "
            "match this one. Choose another folder, or remove that one."
        )


def holds_assessment(folder: Path) -> bool:
    """Whether an earlier assessment's results lie there. They stay until all new ones are made."""
    summaries = (folder / _RESULTS / name for name in (MODEL, RECOMMENDATION, _SCORES))
    return (folder / SETTINGS).exists() and any(map(Path.exists, summaries))


def claim_folder(folder: Path, settings: Mapping[str, Any]) -> None:
    """Mark the folder as an assessment's, and keep its patients' rows out of git."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".gitignore").open("a+b") as ignored:
        ignored.seek(0)
        present = ignored.read()
        missing = [pattern for pattern in map(str.encode, _IGNORED) if pattern not in present.splitlines()]
        if missing and present and not present.endswith(b"\n"):
            ignored.write(b"\n")
        ignored.writelines(pattern + b"\n" for pattern in missing)
    if not holds_assessment(folder):
        write_whole(folder / SETTINGS, as_text(settings).encode())


def write_folder(
    folder: Path,
    findings: ReportData,
    stored: Mapping[str, bytes],
    settings: Mapping[str, Any],
    clear: Callable[[], None] = lambda: None,
) -> Path:
    """Replace any earlier assessment by this one, as one set, and give the page's path.

    Args:
        stored: What `stored_files` gave.
        clear: Removes what else goes with the earlier one. It is called once all files are drafted.
    """
    page, home = settings.get("assessment", {}).get("page", PAGE), folder.absolute()
    checksums = {name: sha256(content).hexdigest() for name, content in stored.items()}
    results = home / _RESULTS
    own = results / _STORE / f"assessed.{digest(checksums)}"
    shown = {name: stored[name] for name in (MODEL, RECOMMENDATION)} | report_files(findings, page)
    files: dict[Path, bytes | Path] = {own / name: content for name, content in stored.items()}
    files[own / _RECEIPT] = as_text({"files": checksums}).encode()
    files |= {results / name: content for name, content in shown.items()}
    files[home / SETTINGS] = as_text(settings).encode()

    remove_earlier_files = make_room(results, shown)

    def make_way() -> None:
        remove_earlier_files()
        clear()

    def remove_earlier_rows() -> None:
        for earlier in set(own.parent.glob("assessed.*")) - {own}:
            shutil.rmtree(earlier)

    claim_folder(home, settings)
    write_together(files, before=make_way, after=remove_earlier_rows)
    return folder / _RESULTS / page


def as_text(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=1) + "\n"


def stored_files(fields: Mapping[str, Any], model: Any) -> dict[str, bytes]:
    """By name. `fields` are those of an `Assessed`, as `read_folder` gives them."""
    outcomes = as_outcomes(fields["y"], fields["cause"])
    rows = {"pid": fields["patient"], "time": outcomes.time, "event": outcomes.codes.astype(int)}
    rows |= {"fold": fields["fold"], "survival": fields["held_out_survival"]}
    notes = {name: fields[name] for name in (*_OF_THE_READING, "cause", "cohort_name")}
    notes["methods"] = [json.loads(each.model_dump_json()) for each in fields["fits"].values()]
    notes["threat"] = vars(fields["threat"])
    files = _model_files(model) | {
        RECOMMENDATION: as_text(fields["recommendation"]).encode(),
        _NOTES: as_text(notes).encode(),
    }
    # Apart, since a feature may itself be called "time".
    tables = {_ROWS: pd.DataFrame(rows), _FEATURES: fields["X"], _SUBGROUPS: fields["by"]}
    return files | {name: table.to_parquet() for name, table in tables.items()}


def is_loadable(model: SurvivalModel) -> bool:
    """Whether `load` alone can open its file."""
    if model.needs_pickle:
        return False
    with TemporaryDirectory() as scratch:
        try:
            model.save(Path(scratch, MODEL))
            load(Path(scratch, MODEL))
        except RobustSurvError:
            return False
    return True


def _model_files(model: Any) -> dict[str, bytes]:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, MODEL)
        store_model(model, path)
        whole = path.read_bytes()
        if not model.needs_pickle:
            return {MODEL: whole}
        # A pickle stays in the store, and `load` says so of this file.
        write_model(path, model, {"model": name_of(model.estimator), "pickled": True}, {})
        return {MODEL: path.read_bytes(), _PICKLED: whole}


def results_folder(directory: Path) -> Path | None:
    """`directory` or its ``results``, whichever holds an assessment."""
    return next((f for f in (directory, directory / _RESULTS) if (f / RECOMMENDATION).is_file()), None)


def read_folder(directory: Path, plugins: bool) -> dict[str, Any]:
    """The fields of an `Assessed`."""
    if (results := results_folder(directory)) is None:
        raise InputError(f"{directory} holds no {RECOMMENDATION}. Give the folder of a finished assessment.")
    record, results = json.loads((results / RECOMMENDATION).read_bytes()), results.absolute()
    if "made_from" not in record:
        raise InputError(
            f"{directory}: an earlier version made this assessment, and kept no held-out predictions. "
            "Run `robustsurv assess` again. Its model still opens with load, and its run with open_run."
        )
    # A preset's results lie in a folder below. A copy stands for itself.
    root = next((each.parent for each in (results, results.parent) if each.name == _RESULTS), results)
    store = _find_store(root, file_checksum(results / RECOMMENDATION))
    if store is None:
        raise InputError(f"{directory}: the store lacks the rows of its {RECOMMENDATION}. {_WAY_OUT}")
    receipt = _whole(store)
    if _NOTES in receipt["files"]:
        notes, rows = json.loads((store / _NOTES).read_bytes()), pd.read_parquet(store / _ROWS)
        cohort = benchmark_cohort(
            rows, pd.read_parquet(store / _FEATURES), competing=[2] * bool(notes["cause"])
        )
        fitted = store / (_PICKLED if _PICKLED in receipt["files"] else MODEL)
    else:
        notes, rows, cohort, fitted = _of_version_0_2(root, store, receipt["parameters"], record)
    methods = {each["method"]: MethodDefinition.model_validate(each) for each in notes["methods"]}
    findings, settings = read_record(results), root / SETTINGS
    loaded = load(store / MODEL) if record["loadable"] else None  # now, as a later one removes this store
    open_plugin = partial(_plugin_model, methods[record["method"]], fitted, store / MODEL, plugins)
    return {
        **{name: notes[name] for name in _OF_THE_READING},
        **{name: record[name] for name in ("horizon", "threshold", "time_unit", "outcome")},
        "X": cohort.frame,
        "y": cohort.outcomes.structured(),
        "cause": cohort.outcomes.cause,
        "patient": cohort.patient,
        "by": pd.read_parquet(store / _SUBGROUPS).reindex(rows.index).set_axis(cohort.frame.index),
        "fold": rows["fold"].to_numpy(),
        "held_out_survival": rows["survival"].to_numpy(),
        "threat": stated_threat(Threat(**notes["threat"]), record),
        "recommendation": record,
        "cohort_name": findings["cohort"] if findings else notes["cohort_name"],
        "failures": {},
        "_settings": json.loads(settings.read_bytes()) if settings.is_file() else {},
        "fits": methods,
        "_open_model": open_plugin if loaded is None else lambda: loaded,
        "_stored_findings": findings,
    }


def _find_store(root: Path, checksum: str) -> Path | None:
    """The folder whose recommendation.json has this `checksum`."""
    for path in sorted((root / _RESULTS).glob(f"*/recommend/*/{_RECEIPT}")):
        if _receipt(path.parent).get("files", {}).get(RECOMMENDATION) == checksum:
            return path.parent
    return None


def _of_version_0_2(
    root: Path, store: Path, job: Mapping[str, Any], record: Mapping[str, Any]
) -> tuple[dict[str, Any], pd.DataFrame, Cohort, Path]:
    """Its notes, held-out rows, cohort and winner's fit lay with other jobs, which its own `job` names."""
    division, table = job["rows"], root / job["rows"]["table"]
    is_file = "reading.json" in _whole(table)["files"]
    cohort = benchmark_cohort(
        pd.read_parquet(table / "table.parquet"),
        pd.read_parquet(table / "features.parquet") if is_file else None,
        **{name: division[name] for name in ("events", "competing", "drop", "time_divisor")},
    )
    notes: dict[str, Any] = {
        "dropped": {},
        "rows_left_out": 0,
        "remarks": [],
        "cautions": [],
        "spellings": {},
    }
    notes |= json.loads((table / "reading.json").read_bytes()) if is_file else {}
    fits = [each["fit"] for each in job["candidates"]]
    own = next(each for each in job["candidates"] if each["fit"]["method"] == record["method"])
    if not record["loadable"]:
        _whole(root / own["models"])
    notes |= {
        "dropped": notes["dropped"] | division["drop"],
        "methods": [fit | {"tuning": fit if "grids" in fit else None} for fit in fits],
        "threat": job["threat"],
        "cohort_name": own["fit"]["dataset"],
    }
    rows = pd.read_parquet(store / "private/held_out.parquet")
    return notes, rows, cohort, root / own["models"] / "all.safetensors"


def _plugin_model(method: MethodDefinition, fitted: Path, described: Path, plugins: bool) -> SurvivalModel:
    if not plugins:
        raise UnsupportedError(
            f"this model is the plug-in {method.model}, and opening it runs code that the run names. "
            "If you trust the run, use read_assessed(..., plugins=True)."
        )
    model: Any = open_stored(method, fitted)
    content = read_archive(described, "model")[0]
    model.time_unit_ = content.get("time_unit")
    model.assessment_ = AssessmentRecord.from_json(content["assessment"])
    return model


def _receipt(folder: Path) -> dict[str, Any]:
    """Empty for a missing or damaged one."""
    try:
        receipt = json.loads((folder / _RECEIPT).read_bytes())
        return receipt if isinstance(receipt["files"], dict) else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _whole(folder: Path) -> dict[str, Any]:
    """The receipt of a folder whose files are as they were written."""
    receipt = _receipt(folder)
    files = {folder / name: checksum for name, checksum in receipt.get("files", {}).items()}
    if not (files and all(path.is_file() and file_checksum(path) == was for path, was in files.items())):
        raise InputError(f"{folder} has a missing or damaged file. {_WAY_OUT}")
    return receipt
