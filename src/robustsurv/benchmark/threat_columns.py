"""Refusing a threat that does not fit a catalogue table's columns, before any job starts."""

import pickletools
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from robustsurv.benchmark.schema import Parameters, Settings
from robustsurv.data.catalogue import DATASETS
from robustsurv.errors import InputError, unknown

# SurvSet's prefixes of a number and of a category.
_NUMBER, _CATEGORY = "num_", "fac_"


def check_threats(parameters: Parameters) -> None:
    """One line for each dataset at fault. Planning does not open a user's file, so its jobs check that."""
    problems = []
    for dataset in (name for name in parameters.datasets if name in DATASETS):
        if problem := next(_problems(dataset, parameters.settings(dataset)), None):
            problems.append(f"parameters of {dataset}: {problem}")
    if problems:
        raise InputError("\n".join(problems))


@cache
def table_columns(dataset: str) -> tuple[str, ...]:
    """The features of a catalogue table. Loading it would import pandas, so its pickle is only scanned."""
    if recipe := DATASETS[dataset].recipe:
        return recipe.columns
    file = files("SurvSet").joinpath("resources", "pickles", f"{dataset}.pickle")
    texts = (text for _, text, _ in pickletools.genops(file.read_bytes()) if isinstance(text, str))
    return tuple(dict.fromkeys(text for text in texts if text.startswith((_NUMBER, _CATEGORY))))


def _problems(dataset: str, settings: Settings) -> Iterator[str]:
    threat, data = settings.threat, settings.data
    named = [(key, name) for key in ("tolerance", "ranges", "fixed") for name in getattr(threat, key)]
    if not (named or threat.category_changes):
        return
    dropped = dict.fromkeys(data.drop, "data.drop")
    dropped |= dict.fromkeys(DATASETS[dataset].removed if data.drop_leaks else (), "data.drop_leaks")
    columns = [name for name in table_columns(dataset) if name not in dropped]
    for key, name in named:
        if name in dropped:
            yield f'threat.{key}: {dropped[name]} removes "{name}". Leave it out of the threat.'
        elif name not in columns:
            yield f"threat.{key}: {unknown('column', name, columns)} per_dataset gives each table its threat."
        elif key != "fixed" and name.startswith(_CATEGORY):
            yield f'threat.{key}: "{name}" is categorical, so it has no amount. Use threat.category_changes.'
    if threat.category_changes and not any(name.startswith(_CATEGORY) for name in columns):
        yield (
            "threat.category_changes is set, but no column is categorical. Leave the dataset out, or set "
            f"per_dataset.{dataset}.threat.category_changes=0."
        )
