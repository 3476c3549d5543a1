"""A regression of the incidence by a horizon on one or two columns. It recalibrates predictions for a cause.

Fine and Gray's model would assume that hazards of the subdistribution are proportional. Those of a true
cause-specific model are not, so it would seem miscalibrated. This regression looks at the horizon alone.
"""

import numpy as np

from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import FollowUp
from robustsurv.metrics.links import NO_CONVERGENCE, cloglog, cloglog_slope, from_cloglog
from robustsurv.outcomes import Array

_TOLERANCE = 1e-12
# Where the least information is below this share of that at the start, the squares have no minimum.
_FLAT = 1e-5


class PseudoValueFit:
    """Least squares of each row's pseudo-value on ``from_cloglog(parameters @ (1, columns))``.

    A row's pseudo-value is the Aalen-Johansen risk plus its own influence on that, times the number of rows.
    Its mean given the columns is the row's incidence. The arguments and the attribute are as for `CoxFit`.

    Reference: Klein and Andersen (2005), Regression modeling of competing risks data based on pseudovalues of
    the cumulative incidence function, Biometrics 61.
    """

    def __init__(self, follow_up: FollowUp, columns: Array, stratum: Array | None = None) -> None:
        from scipy.optimize import least_squares  # slow to load, and needed only where causes compete

        risk, count = follow_up.risk(), len(follow_up)
        stratum = np.zeros(count) if stratum is None else stratum
        # A stratum without events has no finite intercept, and says nothing about the slope.
        levels = np.unique(stratum[follow_up.event])
        self._rows = np.isin(stratum, levels)
        design = np.vstack([np.ones(count), columns, stratum == levels[1:, None]])[:, self._rows]
        values = (risk.value + count * risk.influence())[self._rows]
        start = np.zeros(len(design))
        start[0] = cloglog(np.clip(values.mean(), 1 / count, 1 - 1 / count))

        def jacobian(parameters: Array) -> Array:
            return (design * cloglog_slope(parameters @ design)).T

        limits = dict.fromkeys(("ftol", "xtol", "gtol"), _TOLERANCE)
        fit = least_squares(lambda at: from_cloglog(at @ design) - values, start, jacobian, **limits)
        first, last = (np.linalg.eigvalsh(each.T @ each)[0] for each in (jacobian(start), fit.jac))
        if not fit.success or not last > _FLAT * first > 0:
            raise UndefinedError(NO_CONVERGENCE)
        self._jacobian, self._residuals = fit.jac, -fit.fun
        self.parameters = fit.x[: 1 + len(columns)]

    def influence(self) -> Array:
        """Of each row on `parameters`, shape (parameters, rows). It takes the pseudo-values as given."""
        jacobian, found = self._jacobian.T, np.zeros((len(self.parameters), len(self._rows)))
        found[:, self._rows] = np.linalg.solve(jacobian @ jacobian.T, jacobian * self._residuals)[
            : len(found)
        ]
        return found
