"""One measurement at a time: what its tolerance does, a site's constant bias, and its absence."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from robustsurv.assessment.decisions import sides, survival_range
from robustsurv.assessment.error_figures import Alone, Measurement, Missing, Scenario, Widths
from robustsurv.bounds.region import Region
from robustsurv.data.moves import two_valued_categories
from robustsurv.data.new_rows import refused
from robustsurv.errors import UndefinedError
from robustsurv.importers.function_predictor import FunctionError
from robustsurv.metrics.follow_up import FollowUp
from robustsurv.metrics.pairs import Pairs
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array
from robustsurv.threat import Threat


class Measurements:
    """Iterates over the `Measurement` of each column, for rows as the model's preprocessor has read them.

    The rows are encoded once, and each change is written into those. Only imputing from the nearest rows
    lets one column move another, and then the rows are encoded again.
    """

    def __init__(
        self,
        model: FittedModel,
        frame: pd.DataFrame,
        follow_up: FollowUp,
        threat: Threat,
        threshold: float | None,
    ) -> None:
        self.model, self.frame, self.threat, self.threshold = model, frame, threat, threshold
        self.fitted, self.times = model.preprocessor_, np.array([follow_up.at])
        self.positions, self.linked = self.fitted.positions, len(self.fitted.neighbours_) > 0
        self.region = model.region(frame, threat)
        self.recorded = self._risk(self.region.x[0])
        self.blank = torch.from_numpy(self.fitted.transform(_without(frame.iloc[:1], list(frame))))
        self.pairs: Pairs | None = None
        self.observed: float | None = None
        with suppress(UndefinedError):
            self.pairs = Pairs(follow_up.outcomes)
        with suppress(UndefinedError):
            follow_up.require_horizon()
            self.observed = follow_up.risk().value

    def __iter__(self) -> Iterator[Measurement]:
        twins = {number: category for category, number in self.fitted.schema_.twins.items()}
        flags = two_valued_categories(self.threat, self.fitted.schema_)
        for name in (name for name in self.fitted.columns_ if name not in self.fitted.schema_.twins):
            names = [name, twins[name]] if name in twins else [name]
            own = np.concatenate([self.positions[each] for each in names])
            region, is_number = self._region(names, own), name in self.fitted.numeric_ and name not in flags
            moves = bool(region.moves.any())
            tolerance, relative = self._tolerance(name) if is_number and moves else (None, False)
            biased = is_number and moves and name not in twins
            yield Measurement(
                column=name,
                kind="number" if is_number else "category",
                twin=twins.get(name),
                tolerance=tolerance,
                relative=relative,
                alone=self._alone(region) if moves else None,
                bias_up=self._biased(name, region.box.upper[0]) if biased else None,
                bias_down=self._biased(name, region.box.lower[0]) if biased else None,
                missing=self._missing(names, own),
            )

    def scenario(self, risk: Array) -> Scenario:
        """The rows at these probabilities of the event."""
        change, mean = risk - self.recorded, float(risk.mean())
        ratio = np.inf if self.observed is None or mean == 0 else self.observed / mean
        rise = fall = both = None
        if self.threshold is not None:
            now, before = risk >= self.threshold, self.recorded >= self.threshold
            rise, fall = int((now & ~before).sum()), int((before & ~now).sum())
            both = rise + fall
        return Scenario(
            mean_risk=mean,
            mean_change=float(change.mean()),
            mean_absolute_change=float(np.abs(change).mean()),
            observed_expected=ratio if np.isfinite(ratio) else None,
            concordance=self.pairs.count(risk).concordance() if self.pairs else None,
            change_side=both,
            rise=rise,
            fall=fall,
        )

    def _risk(self, x: Tensor) -> Array:
        return 1 - self.model.predictor_.forecast(x).survival(self.times)[:, 0]

    def _tolerance(self, name: str) -> tuple[float, bool]:
        if name in self.threat.tolerance:
            return self.threat.allowance(name)
        return float(self.threat.eps * self.fitted.deviation_[self.positions[name][0]]), False

    def _region(self, names: list[str], own: Array) -> Region:
        """In which only these columns are wrong. `own` holds their encoded ones."""
        if not self.linked:
            return self.region.only(own)
        return self.model.region(self.frame, self.threat.only(names, self.frame))

    def _alone(self, region: Region) -> Alone:
        low, high = survival_range(self.model, self.times)(region)
        least, most = np.minimum(1 - high[:, 0], self.recorded), np.maximum(1 - low[:, 0], self.recorded)
        if self.threshold is None:
            return Alone(None, Widths.of(least, most))
        return Alone(int(sides(least, most, self.threshold).could_cross.sum()), Widths.of(least, most))

    def _biased(self, name: str, x: Tensor) -> Scenario:
        if self.linked:
            j = self.positions[name][0]
            values = x[:, j].numpy() * self.fitted.divisor_[j] + self.fitted.offset_[j]
            frame = self.frame.copy()
            frame[name] = np.where(frame[name].isna(), np.nan, values)
            x = self.model.encode(frame)
        return self.scenario(self._risk(x))

    def _missing(self, names: list[str], own: Array) -> Missing:
        if self.linked:
            x = self.model.encode(_without(self.frame, names))
        else:
            x = self.region.x[0].clone()
            x[:, own] = self.blank[:, own]
        if not (count := int(refused(self.model.encoded_refusals(x.numpy()), len(x)).sum())):
            risk = np.full(len(x), np.nan)
            # A function's risk may take a missing value that its curves do not.
            with suppress(FunctionError, UndefinedError):
                risk = self._risk(x)
            if not (count := int(np.isnan(risk).sum())):
                return Missing(self.model.when_missing(names[0]), 0, self.scenario(risk))
        return Missing("the model gives no answer", count, None)


def _without(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    emptied = frame.copy()
    emptied[names] = np.nan
    return emptied
