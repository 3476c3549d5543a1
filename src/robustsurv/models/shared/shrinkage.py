"""Regularisation for wide networks, which would otherwise overfit within a few epochs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from robustsurv.models.network import NetworkModel
from robustsurv.models.shared.options import check_number
from robustsurv.training.schedule import Schedule

_FULL_WIDTH = 200
_LONGEST_PATIENCE = 50


@dataclass(kw_only=True, repr=False, eq=False)
class ShrunkNetwork(NetworkModel):
    """A wide network under strong weight decay. It improves slowly, so its default patience is doubled.

    Args:
        shrinkage: Added to `weight_decay`: in full from a width of 200, and in proportion below. The
            decay that suits 200 neurons would bias a narrow or linear model, which needs larger weights.
    """

    hidden: Sequence[int] = (_FULL_WIDTH,)
    shrinkage: float = 1.0

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "shrinkage")

    def _schedule(self, rows: int) -> Schedule:
        schedule = super()._schedule(rows)
        share = min(min(self.hidden, default=0) / _FULL_WIDTH, 1)
        return replace(
            schedule,
            weight_decay=self.weight_decay + share * self.shrinkage,
            patience=self.patience or min(2 * schedule.patience, _LONGEST_PATIENCE),
        )
