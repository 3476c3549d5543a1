"""The measurement error that a user states, by the names that they typed, on top of the model's own."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from robustsurv.data.files.source import Source
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.schema import Schema
from robustsurv.data.text import find_column, matches, quoted
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import InputError, unknown
from robustsurv.models.fitted import FittedModel
from robustsurv.models.saving import estimator_of
from robustsurv.threat import Threat

NOT_IN_FORMULA = "not in the formula"
_OPTIONS = {"tolerance": "--tolerance", "ranges": "--range", "fixed": "--fixed"}
_EXAMPLES = {"tolerance": '{"age": 1, "creatinine": "10%"}', "ranges": '{"age": (18, None)}'}


class Advice(NamedTuple):
    """How to go on from asking for an amount of a category, and for changes where there is no category."""

    no_amount: str
    no_category: str


_FOR_A_FILE = Advice(
    "is a category, so it has no amount. Let categories be wrong with --category-changes 1, or assess it as "
    "a number with --number",
    "no column is a category. Name one with --category, or leave it out",
)


def threat_changes(threat: Threat | Mapping[str, Any] | None, **parts: Any) -> dict[str, Any]:
    """The arguments of a `Threat` that a caller gave, whole or as `parts`. A part of None was not given."""
    if not isinstance(threat, Threat | Mapping | None):
        raise InputError(f"threat must be a Threat, such as Threat(eps=0.1), not {threat!r}.")
    changes = asdict(threat) if isinstance(threat, Threat) else dict(threat or {})
    changes |= {name: part for name, part in parts.items() if part is not None}
    names = [each.name for each in fields(Threat)]
    for name in changes.keys() - set(names):
        raise InputError(f"threat: {unknown('argument', name, names)}")
    for name, example in _EXAMPLES.items():
        if not isinstance(changes.get(name, {}), Mapping):
            raise InputError(f"{name} must be a dictionary, such as {example}, not {changes[name]!r}.")
    return changes | {"fixed": [changes["fixed"]]} if isinstance(changes.get("fixed"), str) else changes


def check_is_feature(name: str, features: Collection[str], dropped: Mapping[str, str], option: str) -> None:
    """Refuse a column that was left out, with the reason."""
    if not matches(name, features) and (found := matches(name, dropped)):
        way_out = "Add it there, or give it no error" if dropped[found[0]] == NOT_IN_FORMULA else "See --keep"
        raise InputError(f'{option}: "{found[0]}" is no feature ({dropped[found[0]]}). {way_out}.')


def match_threat(
    threat: Mapping[str, Any],
    features: Collection[str],
    numeric: Collection[str],
    dropped: Mapping[str, str],
    advice: Advice = _FOR_A_FILE,
    has_categories: bool = False,
) -> dict[str, Any]:
    """The arguments of a `Threat`, with each column spelt as `features` spells it.

    `has_categories` says that some can change although all features are `numeric`, as a 0/1 column can.
    """

    def column(name: str, key: str) -> str:
        option = _OPTIONS[key]
        check_is_feature(name, features, dropped, option)
        name = find_column(name, features, option)
        if key != "fixed" and name not in numeric:
            raise InputError(f'{option}: "{name}" {advice.no_amount}.')
        return name

    if threat.get("category_changes") and len(numeric) == len(features) and not has_categories:
        raise InputError(f"{'--box' if threat.get('level') else '--category-changes'}: {advice.no_category}.")
    matched = dict(threat)
    for key in _OPTIONS.keys() & threat.keys():
        names = [column(name, key) for name in threat[key]]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f'{_OPTIONS[key]}: "{name}" is given twice. Keep one.')
        matched[key] = names if key == "fixed" else dict(zip(names, threat[key].values(), strict=True))
    return matched


def model_threat(
    source: Source | Path, model: Any, X: pd.DataFrame, changes: Mapping[str, Any]
) -> tuple[FittedModel, Threat, list[str]]:
    """The model to use for the rows `X` of a file, its threat, and sentences on what was assumed.

    The threat is the assessment's, or else the one that the model was given for training. If nobody stated
    one, it allows no error. An equation without rows of its own takes its unlisted levels from `X`.

    Args:
        X: The model's columns, indexed by row number. Rows that the model refuses are ignored.
        changes: Arguments of a `Threat` as a user typed them. Each replaces its part.
    """
    schema, remarks = model.schema_, list[str]()
    typed = match_threat(
        changes, schema.columns, schema.numbers, {}, _advice(model, X), schema.has_categories
    )
    threat = _changed(own_threat(model), typed)
    if model.domain_:
        # Only such a model needs the importers, which take long to load.
        from robustsurv.assessment.formula_rows import formula_for_rows

        with ignoring_extrapolation():
            model, threat, remarks = formula_for_rows(source, model, X, threat)
    return model, threat, [describe_threat(threat), *remarks, *_about_flags(model.schema_, threat)]


def _about_flags(schema: Schema, threat: Threat) -> Iterator[str]:
    """An earlier version kept 0/1 columns as numbers, and rows that show one value leave no other way."""
    settled = {*threat.tolerance, *threat.fixed, *schema.two_valued, *schema.category_of}
    ends = zip(schema.numbers, schema.ranges.plausible.T.tolist(), strict=True)
    like_flags = [name for name, own in ends if set(own) <= {0, 1}]
    if threat.category_changes and (names := [name for name in like_flags if name not in settled]):
        yield (
            f"The model holds {quoted(names)} as numbers, so no change of category covers them. Give each a "
            "--tolerance of 1, or fit or import the model again on rows that show both values."
        )


def own_threat(model: Any) -> Threat:
    """That of the model's assessment, or else the one that it was given for training."""
    if hasattr(model, "assessment_"):
        return model.assessment_.threat
    own = getattr(estimator_of(model), "threat", None)
    return own if isinstance(own, Threat) else Threat()


def _changed(threat: Threat, changes: Mapping[str, Any]) -> Threat:
    if threat.level and "level" not in changes and changes.keys() & {"tolerance", "category_changes", "eps"}:
        threat = Threat(ranges=threat.ranges, fixed=threat.fixed)  # no part of a likely box is a hard limit
    stored = asdict(threat)
    if "tolerance" in changes:
        stored |= {"eps": 0, "fixed": [name for name in threat.fixed if name not in changes["tolerance"]]}
    kept = {name: size for name, size in threat.tolerance.items() if name not in changes.get("fixed", ())}
    stored["tolerance"] = kept
    return Threat(**stored | dict(changes))


def _advice(model: Any, X: pd.DataFrame) -> Advice:
    """Which columns are categories is the model's to say, so no option of the file is a way out."""
    remedy = "Give a code a --tolerance instead"
    if model.risk_times is not None and (numbers := model.schema_.numbers):
        flags = [f"{name}: [0, 1]" for name in numbers if X[name].dropna().isin([0, 1]).all()]
        examples = [*(f"{name}: [1, 2, 3]" for name in model.codes), *flags, "COLUMN: [1, 2, 3]"]
        remedy = f"List all of a column's codes in the equation, as in levels: {{{examples[0]}}}"
    return Advice(
        "is a category in the model, so it has no amount. Let categories be wrong with --category-changes 1",
        f"the model takes every column as a number. {remedy}",
    )
