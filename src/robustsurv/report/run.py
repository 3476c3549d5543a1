"""A run's scores, together with the other things that the report reads."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.summary.headline import headline_eps, headline_settings, recorded_settings
from robustsurv.benchmark.summary.results import Results, Setting
from robustsurv.benchmark.summary.standings import WITHOUT_INPUTS, constant_methods
from robustsurv.outcomes import Array
from robustsurv.pages.palette import Look, looks

_REFERENCES = ("sawar", "sawar_tuned", "cox")


@dataclass(frozen=True, eq=False)
class ReportedRun(Results):
    """`descriptions` has the describe stage's output by dataset and method, where that job finished."""

    descriptions: Mapping[tuple[str, str], Mapping[str, Any]]
    recommendation: Mapping[str, Any] | None

    @classmethod
    def gather(cls, spec: ReportSpec) -> Self:
        assert spec.tables is not None
        results, advice = Results.read(spec.tables / "metrics.parquet"), spec.recommendation
        described = [json.loads((folder / "description.json").read_bytes()) for folder in spec.descriptions]
        return cls(
            results.scores,
            results.provenance,
            {(own["dataset"], own["method"]): own for own in described},
            json.loads((advice / "recommendation.json").read_bytes()) if advice else None,
        )

    def only(self, datasets: list[str]) -> Self:
        results = Results(self.scores, self.provenance).only(datasets)
        return replace(self, scores=results.scores, provenance=results.provenance)

    @cached_property
    def looks(self) -> dict[str, Look]:
        return looks(self.methods)

    @cached_property
    def settings(self) -> list[Setting]:
        """Clean, then every attack at the headline eps."""
        eps = headline_eps(self)
        return [setting for setting in recorded_settings(self) if setting.eps in (0, eps)]

    @property
    def attacked(self) -> Setting | None:
        """The first headline attack at the headline eps, if there is one."""
        return next((setting for setting in headline_settings(self) if setting.eps > 0), None)

    @property
    def bracketed(self) -> bool:
        return self.headline_attacks == ["strongest", "certified"] and headline_eps(self) > 0

    def has_bracket(self, metric: str) -> bool:
        """Whether this metric has a worst case, and some certificate of it."""
        if not self.bracketed or self.higher_is_better(metric) is None:
            return False
        return not np.isnan(self.values(Setting("certified", headline_eps(self)), metric)).all()

    @property
    def constant(self) -> str | None:
        """The method that ignores the inputs: robust but of no use, so the bar for the others."""
        return next(
            (name for name in WITHOUT_INPUTS if name in self.methods and self.as_built_in(name)), None
        )

    @cached_property
    def constants(self) -> set[str]:
        """`constant`, and any other method that scores like it."""
        return {*filter(None, [self.constant]), *constant_methods(self)}

    @cached_property
    def references(self) -> list[str]:
        """The methods that readers know, with which a leader is compared."""
        return [name for name in _REFERENCES if name in self.methods and self.as_built_in(name)]

    def plugins(self, kind: str) -> Mapping[str, str]:
        """The descriptions of the user's own ``methods``, ``attacks``, ``faults`` or ``metrics``, by name."""
        return self.provenance.get("plugins", {}).get(kind, {})

    def as_built_in(self, method: str) -> bool:
        """False if the parameters give the name a model or a defence of their own."""
        own = self.parameters["per_method"].get(method, {})
        grids = grid if isinstance(grid := own.get("grid", {}), list) else [grid]
        options = set(own.get("options", ())).union(*grids)
        changed = own.get("model") or own.get("defence") or "defence" in options
        return not changed and method not in self.plugins("methods")

    def means(self, dataset: str | None, metric: str, settings: Sequence[Setting]) -> Array:
        """Over seeds, and over datasets if none is named, of shape (methods, settings).

        A mean is NaN where any of its scores is missing.
        """
        rows = slice(None) if dataset is None else [self.datasets.index(dataset)]
        return np.mean([self.comparable(setting, metric)[rows] for setting in settings], axis=(1, 3)).T

    def described(self, dataset: str) -> dict[str, Mapping[str, Any]]:
        """The descriptions that have curves, by method."""
        found = {m: self.descriptions[dataset, m] for m in self.methods if (dataset, m) in self.descriptions}
        return {method: own for method, own in found.items() if "no_curves" not in own}

    def without_curves(self, dataset: str) -> dict[str, str]:
        """The reason, by method."""
        found = {method: self.descriptions.get((dataset, method), {}) for method in self.methods}
        return {method: own["no_curves"] for method, own in found.items() if "no_curves" in own}

    def band_radii(self, dataset: str) -> list[float]:
        bands = [band for own in self.described(dataset).values() for band in own.get("bands", ())]
        return sorted({band["eps"] for band in bands})
