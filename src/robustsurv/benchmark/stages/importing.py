"""From ``module:name`` in the parameters to the user's object."""

import traceback
from importlib import import_module
from typing import Any

from robustsurv.benchmark.specs.base import is_plugin
from robustsurv.errors import InputError, unknown


def resolve(source: Any) -> Any:
    """A plug-in's object. A registered name, or None, stays as it is."""
    if not isinstance(source, str) or not is_plugin(source):
        return source
    module, _, name = source.partition(":")
    try:
        found = import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f'there is no module "{module}", in the project\'s folder or in the environment.'
            ) from None
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at {frame.filename}, line {frame.lineno}" for frame in frames if frame.name == "<module>"]
        raise InputError(
            f"importing {module} failed{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from error
    if not hasattr(found, name):
        public = [each for each in dir(found) if not each.startswith("_")]
        raise InputError(f"{getattr(found, '__file__', module)}: {unknown('name', name, public)}")
    return getattr(found, name)


def resolved_options(options: dict[str, Any]) -> dict[str, Any]:
    """A model's options, with its defence's object in place of ``module:name``."""
    return options | {"defence": resolve(options["defence"])} if "defence" in options else options
