"""What the mixture models share."""

from dataclasses import dataclass
from typing import Any, cast

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel, with_horizon
from robustsurv.models.options import check_number
from robustsurv.outcomes import Array
from robustsurv.predictors.mixture import Mixture


@dataclass(kw_only=True, repr=False, eq=False)
class MixtureModel(NetworkModel):
    """A network whose first outputs are the gates of latent groups.

    Args:
        components: The number of groups.
    """

    components: int = 3

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "components", least=1, whole=True)

    def predict_groups(self, X: Any) -> Array:
        """Each patient's probability of belonging to each component, from their features alone.

        Args:
            X: The patients' raw columns, as in `fit`.

        Returns:
            Shape (rows, components). Each row adds up to 1.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import DeepSurvivalMachines
            >>> cohort = simulate(200, "mixture")
            >>> model = DeepSurvivalMachines(components=2, epochs=2).fit(cohort.X, cohort.y)
            >>> model.predict_groups(cohort.X).shape
            (200, 2)
        """
        x = self.encode(X)
        return cast(Mixture, self.predictor_).membership(x).numpy()

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        return with_horizon(state, split, scale)
