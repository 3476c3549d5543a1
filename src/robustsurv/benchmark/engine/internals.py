"""Where Snakemake or its Slurm plugin has no setting, the workflow sets their objects' attributes.

Setting one that was renamed would do nothing, and say nothing. So each is checked before the first job.
"""

import shlex
from importlib.metadata import requires

from robustsurv.errors import RobustSurvError


def require(owner: object, *names: str) -> None:
    """Refuse to run unless `owner`, a class or an instance, still has these attributes."""
    for name in names:
        if not hasattr(owner, name):
            kind = owner if isinstance(owner, type) else type(owner)
            supported = [each for each in requires("robustsurv") or () if each.startswith("snakemake")]
            raise RobustSurvError(
                f"{kind.__module__}.{kind.__name__} has no {name} in the installed version, and the workflow "
                f"needs it. Install a supported one: {shlex.join(['pip', 'install', *supported])}"
            )
