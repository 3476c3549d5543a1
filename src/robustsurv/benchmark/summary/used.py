"""The record of the values that each method's options really had, under ``used`` in provenance.json."""

from collections.abc import Mapping
from typing import Any

# Where only some of a method's models have an option, as after a grid of [null, 3], the others' is this.
UNSET = "none"


def gathered(found: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """From one method's options by dataset and seed.

    Returns:
        By option, its value. Where datasets differ, that is a mapping by dataset. Where a dataset's seeds
        differ, its value is in turn a mapping by seed.
    """
    used: dict[str, Any] = {}
    for option in sorted({name for seeds in found.values() for own in seeds.values() for name in own}):
        by_dataset = {
            dataset: _one_or_each({seed: own.get(option, UNSET) for seed, own in seeds.items()})
            for dataset, seeds in found.items()
        }
        used[option] = _one_or_each(by_dataset)
    return used


def _one_or_each(values: dict[str, Any]) -> Any:
    first = next(iter(values.values()))
    return first if not isinstance(first, dict) and all(each == first for each in values.values()) else values
