"""Judging a fit by the terms of `select`, on its validation rows. Nothing here is given a test row."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.linalg import LinAlgError

from robustsurv.analysis.selection import Judgement
from robustsurv.attacks.attack import as_attack
from robustsurv.attacks.sweep import Cell, clean_cells, sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.data.splits import Split
from robustsurv.errors import DivergedError, InputError
from robustsurv.methods.candidates import resolve
from robustsurv.methods.definition import Criterion, Tuning
from robustsurv.metrics.metric import Metric, as_metric
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.base import SurvivalModel


def check_criteria(tuning: Tuning, place: str) -> None:
    """Refuse a score that no model can have."""
    for each in tuning.criteria:
        if each.attack and each.attack.source == "certified" and _metric(each).worst_case is None:
            raise InputError(
                f'parameters of {place}: select: "{each.metric.name}" has no '
                "certificate. Select on it under a real attack, such as strongest."
            )


def on_validation_rows(
    tuning: Tuning, splits: Sequence[Split], seeds: Sequence[int], entries: Sequence[SurvivalModel]
) -> list[list[Judgement]]:
    """Train each once for each split. A record holds the criteria by label, the `score` and a `note`."""

    def judged(model: SurvivalModel | str, split: Split, seed: int) -> Judgement:
        record = (
            _record(tuning, {}, [model]) if isinstance(model, str) else _scored(tuning, model, split, seed)
        )
        return Judgement(record["score"], record, model)

    return [list(map(judged, models, splits, seeds)) for models in _fit(entries, splits, seeds)]


def _fit(
    entries: Sequence[SurvivalModel], splits: Sequence[Split], seeds: Sequence[int]
) -> Sequence[Sequence[SurvivalModel | str]]:
    """For each entry, each seed's model, or why it has none."""
    try:
        return entries[0].fit_entries(entries, splits, seeds)
    except (DivergedError, InputError) as error:
        # That is how an outside estimator's divergence arrives.
        if isinstance(error, InputError) and not isinstance(error.__cause__, ArithmeticError | LinAlgError):
            raise
        if len(entries) == len(seeds) == 1:
            return [[str(error)]]
    # One network ends its whole stack, but no seed's choice may depend on its neighbours.
    if len(entries) > 1:
        return [_fit([entry], splits, seeds)[0] for entry in entries]
    return [[_fit(entries, [split], [seed])[0][0] for split, seed in zip(splits, seeds, strict=True)]]


def _scored(tuning: Tuning, model: SurvivalModel, split: Split, seed: int) -> dict[str, Any]:
    values, notes = {}, []
    for label, cell in _cells(tuning, model, split, seed).items():
        if math.isfinite(cell.value):
            values[label] = cell.value
        else:
            notes.append(cell.note or f"{label} is infinite.")
    return _record(tuning, values, notes)


def _record(tuning: Tuning, values: dict[str, float], notes: Sequence[str]) -> dict[str, Any]:
    """The score is the criteria's weighted mean, with a minus for those of which lower is better."""
    score = None
    if not notes:
        signed = (
            each.weight * values[each.label] * (1 if _metric(each).higher_is_better else -1)
            for each in tuning.criteria
        )
        score = math.fsum(signed) / math.fsum(each.weight for each in tuning.criteria)
    criteria = {each.label: values.get(each.label) for each in tuning.criteria}
    return criteria | {"score": score, "note": " ".join(dict.fromkeys(notes))}


def _cells(tuning: Tuning, model: SurvivalModel, split: Split, seed: int) -> dict[str, Cell]:
    """By label. Each attack runs once, over its own eps and metrics."""
    rows = split.validation
    assert rows is not None
    predictor = model.for_cause(rows.outcomes.cause).predictor_
    trial = Trial(predictor, Scoring(split.train.outcomes, rows.outcomes, tuning.protocol), seed=seed)
    groups: dict[str | None, list[Criterion]] = {}
    for each in tuning.criteria:
        groups.setdefault(each.attack.name if each.attack else None, []).append(each)
    found: dict[str, Cell] = {}
    for group in groups.values():
        sizes = sorted({each.eps for each in group})
        regions = {eps: model.region(rows.frame, tuning.threat.scaled(eps)) for eps in sizes}
        metrics = list({each.metric.name: _metric(each) for each in group}.values())
        if attack := group[0].attack:
            runs = [as_attack(resolve(attack.source), attack.options, attack.name)]
            cells = sweep_trial(trial, regions, runs, metrics, headline_eps=())  # on the quick budget
        else:
            cells = clean_cells(trial, regions[0], metrics)
        by_place = {(cell.eps, cell.metric): cell for cell in cells}
        found |= {each.label: by_place[each.eps, each.metric.name] for each in group}
    return found


def _metric(criterion: Criterion) -> Metric:
    return as_metric(resolve(criterion.metric.source), criterion.metric.options, criterion.metric.name)
