"""Which stratum a row is in, and which ones changes of category can take it to."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.boxes import changes_by_category
from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array


@dataclass(frozen=True, kw_only=True)
class _Narrowed(Region):
    """A region for attacks. Bounds must also cover the `withheld` changes, uncounted and counted."""

    strata: "Strata"
    withheld: Tensor

    def rows(self, index: Tensor | slice) -> Region:
        part = super().rows(index)
        parts = part.x, part.below, part.above, part.switches
        return _Narrowed(*parts, strata=self.strata, withheld=self.withheld[:, :, index])

    def only(self, columns: Array) -> Region:
        return self.strata.narrowed(self.strata.whole(self).only(columns))


@dataclass(frozen=True)
class Strata:
    """Combinations of the levels of some categorical columns. Rows are encoded as recorded, by 0 and 1.

    Attributes:
        indicators: The encoded columns of each of those columns.
        levels: Shape (strata, columns). The place of each stratum's level among its column's `indicators`.
    """

    indicators: list[Array]
    levels: Array

    def of(self, x: Array) -> Array:
        """Each row's stratum, or -1 if it has none."""
        found = self._table()[tuple(x[:, own].argmax(axis=1) for own in self.indicators)]
        return np.where(np.all([x[:, own].any(axis=1) for own in self.indicators], axis=0), found, -1)

    def costs(self, region: Region, shared: Collection[int]) -> Array:
        """How many changes take each row to each stratum, shape (rows, strata). Infinite beyond the budget.

        A change that also writes one of the `shared` columns is counted by whoever reads that column.
        """
        by_level, unshared = self._level_costs(region), np.ones(len(self.indicators))
        for changes in changes_by_category(region):
            if np.isin(changes[0].columns, list(shared)).any():
                unshared *= [own[0] not in changes[0].columns for own in self.indicators]
        each = np.array([by_level[:, own[self.levels[:, k]]] for k, own in enumerate(self.indicators)])
        affordable = each.sum(axis=0) <= (region.switches.budget if region.switches else 0)
        return np.where(affordable, np.tensordot(unshared, np.where(affordable, each, 0), 1), np.inf)

    def narrowed(self, region: Region) -> Region:
        """The region without the moves by which an attack could leave the strata.

        A region allows each column's levels on their own. So a level is taken away if it leads to a
        combination that is no stratum, although with another change it might lead to one.
        """
        columns = np.concatenate(self.indicators)
        still = torch.ones(region.x.shape[-1], dtype=region.x.dtype).index_fill(0, torch.tensor(columns), 0)
        region = replace(region, below=region.below * still, above=region.above * still)
        lacking = np.argwhere(self._table() < 0)
        if (switches := region.switches) is None or not len(lacking):
            return region
        lacking = np.column_stack([own[lacking[:, k]] for k, own in enumerate(self.indicators)])
        x, costs = region.x[0].numpy(), self._level_costs(region)
        _, first, alike = np.unique(
            np.hstack([x[:, columns], costs[:, columns]]), axis=0, return_index=True, return_inverse=True
        )
        kept = np.ones((len(first), x.shape[1]))
        for allowed, row in zip(kept, first, strict=True):
            near = lacking[costs[row, lacking].sum(axis=1) <= switches.budget]
            for combination in near[np.argsort(-x[row, near].sum(axis=1), kind="stable")]:
                if allowed[combination].all():
                    allowed[combination[x[row, combination] == 0][-1]] = 0
        mask, changes = (
            torch.from_numpy(kept[alike.ravel()]),
            torch.stack([switches.uncounted, switches.counted]),
        )
        fewer = replace(switches, uncounted=switches.uncounted * mask, counted=switches.counted * mask)
        return _Narrowed(
            region.x, region.below, region.above, fewer, strata=self, withheld=changes * (1 - mask)
        )

    @staticmethod
    def whole(region: Region) -> Region:
        """A `narrowed` region with all of its changes of category again."""
        if not isinstance(region, _Narrowed) or (switches := region.switches) is None:
            return region
        uncounted, counted = switches.uncounted + region.withheld[0], switches.counted + region.withheld[1]
        return Region(
            region.x, region.below, region.above, replace(switches, uncounted=uncounted, counted=counted)
        )

    def _table(self) -> Array:
        """The stratum of each combination of levels, or -1."""
        table = np.full([len(own) for own in self.indicators], -1)
        table[tuple(self.levels.T)] = np.arange(len(self.levels))
        return table

    def _level_costs(self, region: Region) -> Array:
        """What each row pays to have each level, shape (rows, encoded columns)."""
        costs = np.where((region.x[0] == 1) | (region.radius[0] > 0), 0, np.inf)
        columns = np.concatenate(self.indicators)
        for change in (change for changes in changes_by_category(region) for change in changes):
            for j in np.intersect1d(change.columns[change.values == 1], columns):
                costs[:, j] = np.minimum(costs[:, j], change.cost)
        return costs
