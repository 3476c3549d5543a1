"""Levels for a reader. A model takes 0 and 1 as "no" and "yes", and sorts "20-50" before "<=20"."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from robustsurv.assessment.development import Effect
from robustsurv.assessment.findings import Findings

Item = TypeVar("Item")
_BAND = re.compile(r"([<≤>≥]?)=? ?[(\[]?(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)")
_BESIDE_ITS_NUMBER = {"<": -1, "≤": -1, "": 0, "≥": 1, ">": 1}


def with_shown_levels(findings: Findings, spellings: Mapping[str, Mapping[str, str]]) -> Findings:
    """`spellings` gives, by column, the file's word for a level."""

    def spelt(column: str, level: str) -> str:
        return spellings.get(column, {}).get(level, level)

    columns = tuple(
        replace(each, levels={spelt(each.name, key): each.levels[key] for key in _rising(each.levels, str)})
        for each in findings.columns
    )
    subgroups = tuple(
        replace(group, label=group.label and spelt(column, group.label))
        for column, groups in groupby(findings.performance.subgroups, lambda group: group.column)
        for group in _rising(groups, lambda group: group.label)
    )
    counted = {each.name for each in columns if each.levels}

    def shown(effect: Effect) -> Effect:
        ratios = _rising(effect.ratios, lambda r: r.label) if effect.column in counted else effect.ratios
        return replace(effect, ratios=tuple(replace(r, label=spelt(effect.column, r.label)) for r in ratios))

    if made := findings.development:
        own, competing = (tuple(map(shown, each)) for each in (made.effects, made.competing_effects))
        made = replace(made, effects=own, competing_effects=competing)
    performance = replace(findings.performance, subgroups=subgroups)
    return replace(findings, columns=columns, performance=performance, development=made)


def _rising(items: Iterable[Item], label: Callable[[Item], str | None]) -> list[Item]:
    """By the number with which each label starts, if all do. An item without a label comes last."""
    items, places = list(items), []
    for text in map(label, items):
        if text is None:
            places.append((float("inf"), 0))
        elif band := _BAND.match(text):
            places.append((float(band[2]), _BESIDE_ITS_NUMBER[band[1]]))
        else:
            return items
    return [items[index] for index in sorted(range(len(items)), key=places.__getitem__)]
