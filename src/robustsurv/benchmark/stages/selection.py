"""Choosing each seed's entry of a grid on its validation rows. Nothing here is given a test row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.linalg import LinAlgError

from robustsurv.attacks.attack import as_attack
from robustsurv.attacks.sweep import Cell, clean_cells, sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.benchmark.specs.selection import Criterion, SelectSpec
from robustsurv.benchmark.stages.importing import resolve
from robustsurv.benchmark.stages.tune import all_candidates
from robustsurv.data.splits import Split
from robustsurv.errors import DivergedError, InputError, UndefinedError
from robustsurv.metrics.metric import Metric, as_metric
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.base import SurvivalModel


@dataclass
class Search:
    """One seed's candidates so far. Only the best model is held, as a forest's can fill the memory.

    Attributes:
        records: Each candidate's criteria by label, its `score` and a `note`. What has no value is None.
        chosen, model: The position and the model of the first candidate with the highest score.
    """

    records: list[dict[str, Any]] = field(default_factory=list)
    chosen: int = -1
    model: SurvivalModel = field(init=False)
    highest: float = -math.inf

    def add(self, record: dict[str, Any], model: SurvivalModel) -> None:
        if record["score"] is not None and record["score"] > self.highest:
            self.chosen, self.model, self.highest = len(self.records), model, record["score"]
        self.records.append(record)


def check_criteria(spec: SelectSpec) -> None:
    """Refuse a score that no model can have."""
    for each in spec.criteria:
        if each.attack and each.attack.source == "certified" and _metric(each).worst_case is None:
            raise InputError(
                f'parameters of {spec.dataset}/{spec.method}: select: "{each.metric.name}" has no '
                "certificate. Select on it under a real attack, such as strongest."
            )


def select(spec: SelectSpec, splits: Sequence[Split]) -> list[Search]:
    """Train every candidate once, and score it for each of the spec's seeds.

    Raises:
        UndefinedError: For some seed, no candidate has a score.
    """
    searches = [Search() for _ in splits]
    for candidate in all_candidates(spec):
        fitted = _fit(candidate, splits, spec.seeds)
        for search, model, split, seed in zip(searches, fitted, splits, spec.seeds, strict=True):
            if isinstance(model, str):
                search.records.append(_record(spec, {}, [model]))
            else:
                search.add(_scored(spec, model, split, seed), model)
    for search, seed in zip(searches, spec.seeds, strict=True):
        if search.chosen < 0:
            causes = " ".join(dict.fromkeys(record["note"] for record in search.records))
            raise UndefinedError(
                f"select: no entry of the grid has a score on the validation rows of seed {seed}. {causes} "
                f"Give per_method.{spec.method} another select or grid, or select: null to cross-validate."
            )
    return searches


def _fit(
    candidate: SurvivalModel, splits: Sequence[Split], seeds: Sequence[int]
) -> Sequence[SurvivalModel | str]:
    """Each seed's model, or why it has none."""
    try:
        return candidate.fit_splits(splits, seeds)
    except (DivergedError, InputError) as error:
        # That is how an outside estimator's divergence arrives.
        if isinstance(error, InputError) and not isinstance(error.__cause__, ArithmeticError | LinAlgError):
            raise
        if len(seeds) == 1:
            return [str(error)]
    # One seed ends its whole stack, but no seed's choice may depend on its neighbours.
    return [_fit(candidate, [split], [seed])[0] for split, seed in zip(splits, seeds, strict=True)]


def _scored(spec: SelectSpec, model: SurvivalModel, split: Split, seed: int) -> dict[str, Any]:
    values, notes = {}, []
    for label, cell in _cells(spec, model, split, seed).items():
        if math.isfinite(cell.value):
            values[label] = cell.value
        else:
            notes.append(cell.note or f"{label} is infinite.")
    return _record(spec, values, notes)


def _record(spec: SelectSpec, values: dict[str, float], notes: Sequence[str]) -> dict[str, Any]:
    """The score is the criteria's weighted mean, with a minus for those of which lower is better."""
    score = None
    if not notes:
        signed = (
            each.weight * values[each.label] * (1 if _metric(each).higher_is_better else -1)
            for each in spec.criteria
        )
        score = math.fsum(signed) / math.fsum(each.weight for each in spec.criteria)
    criteria = {each.label: values.get(each.label) for each in spec.criteria}
    return criteria | {"score": score, "note": " ".join(dict.fromkeys(notes))}


def _cells(spec: SelectSpec, model: SurvivalModel, split: Split, seed: int) -> dict[str, Cell]:
    """By label. Each attack runs once, over its own eps and metrics."""
    rows = split.validation
    assert rows is not None
    predictor = model.for_cause(rows.outcomes.cause).predictor_
    trial = Trial(predictor, Scoring(split.train.outcomes, rows.outcomes, spec.protocol), seed=seed)
    groups: dict[str | None, list[Criterion]] = {}
    for each in spec.criteria:
        groups.setdefault(each.attack.name if each.attack else None, []).append(each)
    found: dict[str, Cell] = {}
    for group in groups.values():
        sizes = sorted({each.eps for each in group})
        regions = {eps: model.region(rows.frame, spec.threat.scaled(eps)) for eps in sizes}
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
