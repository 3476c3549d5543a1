"""What a model with one curve adds where that curve allows for competing events."""

from typing import Any

from numpy.typing import ArrayLike

from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array


class MayGiveIncidence(FittedModel):
    """If it has a cause in `causes_`, its "survival" is 1 less that cause's incidence."""

    @property
    def gives_incidence(self) -> bool:
        return bool(self.causes_)

    @property
    def has_own_codes(self) -> bool:
        """As `CauseSpecific.has_own_codes`."""
        return not self.causes_

    def predict_incidence(self, X: Any, times: ArrayLike) -> Array:
        """The probability of the event by each time, shape (rows, times)."""
        return 1 - self.predict_survival(X, times)
