"""What a run was told and what its models used, as the page states them."""

import json
from typing import Any

import yaml

from robustsurv.benchmark.summary.results import Results
from robustsurv.pages.tables import MISSING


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
