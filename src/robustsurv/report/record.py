"""What a run was told and what its models used, and what failed or was imputed, dropped or skipped."""

import json
from itertools import product
from typing import Any

import yaml

from robustsurv.benchmark.summary.results import Results
from robustsurv.pages.tables import MISSING
from robustsurv.report.run import ReportedRun
from robustsurv.wording import counted, listed

_NAMED_COLUMNS = 30


def failures(run: ReportedRun) -> list[str]:
    """A sentence for each kind of job that did not finish."""
    undescribed = [
        "/".join(pair) for pair in product(run.datasets, run.measured) if pair not in run.descriptions
    ]
    if run.partial and not run.descriptions:  # git keeps none
        undescribed = []
    kinds = {
        "These have no scores, and are left out of the means and ranks": run.provenance["unfinished"],
        "These have no curves, calibration or column errors": undescribed,
    }
    return [f"{lead}: {listed(names, 20)}." for lead, names in kinds.items() if names]


def data_changes(run: ReportedRun, dataset: str) -> list[str]:
    """What was done to a dataset on its way to the models."""
    notes = run.provenance["datasets"].get(dataset)
    if notes is None:
        return ["The job that splits it did not finish."]
    reasons: dict[str, list[str]] = {}
    for column, reason in notes["dropped"].items():
        reasons.setdefault(reason.rstrip("."), []).append(column)
    sentences = [f"Dropped {listed(names, _NAMED_COLUMNS)}: {reason}." for reason, names in reasons.items()]
    if notes["rows_left_out"]:
        sentences.append(f"Left out {counted(notes['rows_left_out'], 'row')}.")
    if notes["imputed"]:
        counts = (f"{column} ({count:,})" for column, count in notes["imputed"].items())
        sentences.append(f"Imputed missing values from the training rows: {listed(counts, _NAMED_COLUMNS)}.")
    if unseen := max(notes["rows_with_unseen_levels"].values(), default=0):
        sentences.append(
            f"Up to {counted(unseen, 'held-out row')} per split had a category level that training lacked, "
            "which counts as none of the known levels."
        )
    return [*sentences, *notes.get("remarks", ())] or ["Nothing was imputed or dropped."]


def skipped_scores(run: ReportedRun) -> list[dict[str, str]]:
    """The scores that have no value, gathered by their reason."""
    missing = run.scores[run.scores["value"].isna()]
    axes = {"dataset": run.datasets, "method": run.methods, "attack": run.attacks + run.faults}
    axes["metric"] = run.fault_metrics or run.metrics
    rows = []
    for reason, cells in missing.groupby("note"):
        found = {key: list(cells[key].unique()) for key in axes}
        places = {
            key: "all" if len(names) == len(axes[key]) > 1 else listed(names, 6)
            for key, names in found.items()
        }
        rows.append({"reason": reason or "No reason was recorded.", "count": f"{len(cells):,}"} | places)
    return rows


def stated_parameters(results: Results) -> str:
    """As YAML, without the nulls that only mean "not set". Earlier releases recorded those of `training`."""
    stated = dict(results.parameters)
    for section in ("training", "scoring"):
        stated[section] = {name: value for name, value in stated[section].items() if value is not None}
    return yaml.safe_dump(stated, sort_keys=False, default_flow_style=None, allow_unicode=True)


def used_tables(results: Results) -> dict[str, dict[str, Any]]:
    """By method: what all its models `shared`, and the `head` and `rows` of what differs by dataset."""
    tables = {}
    for method, used in results.provenance.get("used", {}).items():
        varied = {name: value for name, value in used.items() if isinstance(value, dict)}
        shared = [f"{name}: {_text(value)}" for name, value in used.items() if name not in varied]
        rows = [
            [dataset, *(_text(own.get(dataset, MISSING)) for own in varied.values())]
            for dataset in results.datasets
            if varied
        ]
        if used:
            tables[method] = {"shared": ", ".join(shared), "head": ["Dataset", *varied], "rows": rows}
    return tables


def _text(value: Any) -> str:
    if isinstance(value, dict):  # by seed
        values = list(value.values())
        if all(type(each) in (int, float) for each in values):
            return " to ".join(dict.fromkeys(_text(end(values)) for end in (min, max)))
        return " or ".join(dict.fromkeys(map(_text, values)))
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value)
