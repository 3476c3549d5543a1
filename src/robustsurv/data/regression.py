"""Filling a row's gaps from its other columns, and how far that can move when those do.

The columns are clipped and standardised, and taken to be normal with the covariance ``L L' + D``. The
loadings ``L`` are the training rows' leading principal components. The diagonal ``D`` holds what those leave
out, plus a ridge. A gap gets its mean given the row's other columns, in time linear in their number.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.linalg import eigh

from robustsurv.blocks import blocks
from robustsurv.data.schema import clipping_ends
from robustsurv.outcomes import Array

_MOST_COMPONENTS = 32
# Chosen on validation rows of the ten default datasets, where it hardly matters. It grows by two for each
# column to a row, since a wide table's correlations are mostly noise.
_RIDGE, _RIDGE_PER_COLUMN = 0.05, 2


@dataclass(frozen=True)
class Regression:
    """Of unscaled columns, in which NaN is a gap, and a category has a 0/1 column for each level.

    Attributes:
        ends: To which each column is clipped, shape (2, columns).
        mean, deviation, noise: Shape (columns,).
        loadings: Shape (columns, components).
    """

    ends: Array
    mean: Array
    deviation: Array
    noise: Array
    loadings: Array

    @classmethod
    def of(cls, table: Array) -> Self:
        ends, (rows, columns) = clipping_ends(table), table.shape
        table = table.clip(*ends)
        mean = np.nanmean(table, axis=0).clip(*ends)
        deviation = np.where(ends[0] < ends[1], np.nanstd(table, axis=0), 1)
        scores = np.nan_to_num((table - mean) / deviation) / np.sqrt(rows)
        # With as many components as rows, the loadings would give the rows away.
        count, size = min(columns, _MOST_COMPONENTS, max(rows // 4, 1)), min(rows, columns)
        gram = scores.T @ scores if columns == size else scores @ scores.T
        variances, vectors = eigh(gram, subset_by_index=(size - count, size - 1))
        loadings = vectors * np.sqrt(variances.clip(0)) if columns == size else scores.T @ vectors
        left_out = ((scores**2).sum(0) - (loadings**2).sum(1)).clip(0)
        noise = left_out + _RIDGE + _RIDGE_PER_COLUMN * columns / rows
        return cls(ends, mean, deviation, noise, np.ascontiguousarray(loadings))

    def arrays(self) -> dict[str, Array]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def expected(self, table: Array) -> Array:
        """The `table` with each gap at its expected value, which may lie beyond the `ends`."""
        filled = table.copy()
        for rows, weights, precision in self._incomplete(table):
            scores = np.nan_to_num((table[rows].clip(*self.ends) - self.mean) / self.deviation)
            components = np.linalg.solve(precision, ((scores * weights) @ self.loadings)[..., None])[..., 0]
            guess = self.mean + self.deviation * (components @ self.loadings.T)
            filled[rows] = np.where(weights > 0, table[rows], guess)
        return filled

    def moves(self, table: Array, below: Array, above: Array) -> tuple[Array, Array]:
        """How far each gap's `expected` value can fall and rise, if the other cells can by so much."""
        falls, rises = np.zeros((2, *table.shape))
        for rows, weights, precision in self._incomplete(table):
            now, lowest, highest = (
                each.clip(*self.ends)
                for each in (table[rows], table[rows] - below[rows], table[rows] + above[rows])
            )
            down, up = (
                np.nan_to_num(each / self.deviation) * weights for each in (now - lowest, highest - now)
            )
            inverse, cells = np.linalg.inv(precision), np.argwhere(weights == 0)
            for part in blocks(len(cells), max(table.shape[1], precision[0].size)):
                row, column = cells[part].T
                slopes = np.einsum("ck,ckl->cl", self.loadings[column], inverse[row]) @ self.loadings.T
                along, against = slopes.clip(0), (-slopes).clip(0)
                falls[rows[row], column] = (along * down[row] + against * up[row]).sum(1)
                rises[rows[row], column] = (along * up[row] + against * down[row]).sum(1)
        return falls * self.deviation, rises * self.deviation

    def _incomplete(self, table: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Blocks of rows with gaps: their places, each cell's weight, and their components' precision."""
        known, (columns, count) = ~np.isnan(table), self.loadings.shape
        incomplete = np.flatnonzero(~known.all(axis=1))
        for part in blocks(len(incomplete), count * max(columns, count)) if len(incomplete) else ():
            weights = known[incomplete[part]] / self.noise
            precision = (self.loadings.T * weights[:, None]) @ self.loadings + np.eye(count)
            yield incomplete[part], weights, precision
