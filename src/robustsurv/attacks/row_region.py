"""A region as an attack's author sees it, and the check that attacked rows lie inside."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from robustsurv.bounds.categories import Switches
from robustsurv.bounds.region import Region
from robustsurv.errors import InputError

# How far a value may stray, as a share of 1 plus its size: the rounding of an attack that works in float32.
_ROUNDING = 1e-6
# Keeps the distances to a variable's levels finite.
_FARTHEST = 1e100


class RowRegion:
    """The inputs that each row might have had. All rows are float64 tensors, shape (rows, encoded columns).

    Attributes:
        stacked: The same as a `Region`, which is what ``predictor.band`` takes.
    """

    def __init__(self, stacked: Region) -> None:
        self.stacked = stacked

    # These are copies, because every attack of a sweep shares the region.
    @property
    def x(self) -> Tensor:
        """The clean rows."""
        return self.stacked.x[0].clone()

    @property
    def low(self) -> Tensor:
        """The box's lower corner. Categories that change only whole stay as recorded in it."""
        return self.stacked.box.lower[0].clone()

    @property
    def high(self) -> Tensor:
        """The box's upper corner."""
        return self.stacked.box.upper[0].clone()

    def project(self, rows: Tensor | ArrayLike) -> Tensor:
        """The nearest allowed rows: inside the box, with whole categories and not too many changed."""
        rows = self.read(rows, "region.project was given")[None]
        point = rows.clamp(*self.stacked.box)
        if (switches := self.stacked.switches) is None:
            return point[0]
        taken = self._nearest_levels(switches, rows.clamp(-_FARTHEST, _FARTHEST))
        return switches.encoding.into(point, taken)[0]

    def ascend(self, rows: Tensor | ArrayLike, gradient: Tensor | ArrayLike, share: float = 2) -> Tensor:
        """A step from `rows` along the sign of `gradient`, with the changes of category that it favours.

        The step is `share` of the box's half-width, and stays inside. The default ends in a corner.
        """
        start, slope = (self.read(each, "region.ascend was given")[None] for each in (rows, gradient))
        return self.stacked.ascend(start, slope, share)[0]

    def read(self, rows: object, source: str) -> Tensor:
        """`rows` as a tensor of the clean rows' shape, free of NaN. `source` starts an error's sentence."""
        shape = tuple(self.stacked.x.shape[1:])
        try:
            array = np.asarray(rows.detach().cpu() if isinstance(rows, Tensor) else rows)
        except (TypeError, ValueError):
            array = np.asarray(None)
        if array.dtype.kind not in "iuf" or array.shape not in (shape, (1, *shape)):
            found = f"the shape {array.shape}" if array.dtype.kind in "iuf" else f"a {type(rows).__name__}"
            raise InputError(
                f"{source} {found}, not encoded rows. "
                f"Give a tensor or an array of numbers in the shape of region.x, {shape}."
            )
        values = torch.from_numpy(np.array(array.reshape(shape), dtype=float, order="C"))
        if (missing := values.isnan().any(1)).any():
            raise InputError(
                f"{source} NaN in {int(missing.sum())} of {len(missing)} rows (first at position "
                f"{int(missing.nonzero()[0])}). Look for a division by zero, such as by a gradient's norm."
            )
        return values

    def require_inside(self, rows: Tensor, attack: str) -> Tensor:
        """`rows` with their rounding errors taken back. If one lies further out, the `attack` is blamed."""
        nearest = self.project(rows)
        outside = (rows - nearest).abs() > _ROUNDING * (1 + nearest.abs())
        if not outside.any():
            return nearest
        row, column = outside.nonzero()[0].tolist()
        low, high = float(self.low[row, column]), float(self.high[row, column])
        allowed = f"{low:.7g} to {high:.7g}" if low < high else f"only {low:.7g}"
        if self._switchable[row, column]:
            allowed = f"only whole categories, and {self._budget} changed"
        raise InputError(
            f"{attack} left the threat in {int(outside.any(1).sum())} of {len(rows)} rows. Row {row} has "
            f"{float(rows[row, column]):.7g} in encoded column {column}, where the threat allows {allowed}. "
            'Return region.project(rows). If it is meant to leave, write Attack(..., kind="other").'
        )

    @property
    def _budget(self) -> int:
        return self.stacked.switches.budget if self.stacked.switches else 0

    @cached_property
    def _switchable(self) -> Tensor:
        """The cells that a change of category can overwrite."""
        if (switches := self.stacked.switches) is None:
            return torch.zeros_like(self.x, dtype=torch.bool)
        return switches.encoding.covered(switches.uncounted + switches.counted)[0] > 0

    def _nearest_levels(self, switches: Switches, rows: Tensor) -> Tensor:
        """1 for each level that a row takes, shape (1, rows, columns)."""
        x, encoding = self.stacked.x, switches.encoding
        squares = replace(
            encoding,
            present=encoding.present**2,
            absent=encoding.absent**2,
            number_value=encoding.number_value**2,
        )
        # By how much each level shortens the squared distance to `rows`.
        gains = 2 * encoding.change(x, rows[:, :, None]) - squares.change(
            x**2, torch.ones_like(x[:, :1, None])
        )
        return switches.choose(gains[:, :, 0])
