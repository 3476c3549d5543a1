"""Opening a training job's models."""

from pathlib import Path

from robustsurv.benchmark.specs.base import MethodSpec, is_plugin
from robustsurv.benchmark.stages.blocks import model_file
from robustsurv.benchmark.stages.importing import resolve
from robustsurv.benchmark.stages.stored_models import stored_model
from robustsurv.models.base import SurvivalModel


def open_model(method: MethodSpec, folder: Path, seed: int) -> SurvivalModel:
    """A plug-in's code is that which the parameters name, never any that the file does."""
    if not is_plugin(method.model):
        return stored_model(folder / model_file(seed))
    return stored_model(folder / model_file(seed), resolve(method.model), method.options)
