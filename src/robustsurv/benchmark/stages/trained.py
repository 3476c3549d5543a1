"""Opening a training job's models."""

from pathlib import Path

from robustsurv.benchmark.specs.base import MethodSpec, is_plugin
from robustsurv.benchmark.stages.blocks import model_file
from robustsurv.benchmark.stages.importing import resolve
from robustsurv.benchmark.stages.stored_models import stored_model
from robustsurv.models.base import SurvivalModel


def open_model(method: MethodSpec, folder: Path, seed: int) -> SurvivalModel:
    """One seed's, in a training job's folder."""
    return open_model_file(method, folder / model_file(seed))


def open_model_file(method: MethodSpec, path: Path) -> SurvivalModel:
    """A plug-in's code is that which the parameters name, never any that the file does."""
    if not is_plugin(method.model):
        return stored_model(path)
    return stored_model(path, resolve(method.model), method.options)
