"""Opening a training job's models."""

from pathlib import Path

from robustsurv.benchmark.specs.base import MethodSpec
from robustsurv.benchmark.stages.blocks import model_file
from robustsurv.methods.candidates import open_stored
from robustsurv.models.base import SurvivalModel


def open_model(method: MethodSpec, folder: Path, seed: int) -> SurvivalModel:
    """One seed's, in a training job's folder."""
    return open_stored(method, folder / model_file(seed))
