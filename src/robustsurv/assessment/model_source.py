"""What MODEL means on the command line: a saved model, an equation, or an object of the user's own code."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from robustsurv.errors import InputError, RobustSurvError, unknown
from robustsurv.models.fitted import FittedModel
from robustsurv.models.loading import load

EQUATION_SUFFIXES = (".yaml", ".yml")
# The file's own name could replace a module that is in use, as xgboost.py would.
_MODULE = "robustsurv_user_model"
# By the library of an object's class or of one of its bases.
_IMPORTERS = {
    "lifelines": "from_lifelines({}, X)",
    "xgboost": "from_xgboost({}, X, y)",
    "sksurv": "from_sksurv({}, X)",
    "sklearn": "from_sksurv({}, X)",
    "torch": "from_torch({}, X, y)",
    "pycox": "from_torch({}.net, X, y)",
}


def open_model(source: str | PathLike[str]) -> FittedModel:
    """The fitted model of a saved file, of an equation (``.yaml`` or ``.yml``), or of ``FILE.py:NAME``.

    Only the last runs code. An equation comes without rows: see `model_threat`.
    """
    path = Path(source)
    file, _, name = os.fspath(source).rpartition(":")
    if file.lower().endswith(".py") and not path.is_file():
        return _from_code(Path(file), name)
    if path.suffix.lower() == ".py":
        raise InputError(f"{path}: say which of its objects is the model, as in {path}:model.")
    if path.suffix.lower() in EQUATION_SUFFIXES:
        from robustsurv.importers.equations.importing import from_equation

        return from_equation(path)
    return load(path)


def checked_cause(model: FittedModel, given: int | None) -> int | None:
    """The cause that ``--cause`` names, or else the event of a model that was fitted on a read file."""
    if given is None:
        return model.causes_[0] if not getattr(model, "has_own_codes", True) else None
    if given not in model.causes_:
        has = f"the causes {' and '.join(map(str, model.causes_))}" if model.causes_ else "one kind of event"
        raise InputError(
            f"--cause {given}: the model has {has}. Leave the option out, or give one of its own."
        )
    return given


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keeps what a user's code prints out of a command's output, also from compiled code or a subprocess."""
    sys.stdout.flush()
    output, kept = sys.stdout, os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        output.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _from_code(path: Path, name: str) -> FittedModel:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if not name.isidentifier():
        raise InputError(f"{path}: say which of its objects is the model, as in {path}:model.")
    objects = vars(_run(path))
    if name not in objects:
        models = [key for key, value in objects.items() if isinstance(value, FittedModel)]
        raise InputError(
            f"{path}: {unknown('name', name, models)} Build it at the top level of the file, and not "
            'under if __name__ == "__main__".'
        )
    model = objects[name]
    if not isinstance(model, FittedModel):
        raise InputError(f'{path}: "{name}" is {_advice(model, name, path)}')
    if not hasattr(model, "predictor_"):
        raise InputError(f'{path}: "{name}" is not fitted. Add {name}.fit(X, y) to the file.')
    return model


def _run(path: Path) -> ModuleType:
    """As `python FILE` would, but not as the main program."""
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = file = str(path.resolve())
    # It stays there, since the model's function may import when it is called.
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.insert(0, folder)
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with prints_to_stderr():
            exec(compile(path.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        if isinstance(error, RobustSurvError):
            line = [frame.lineno for frame in frames if frame.filename == file][-1]
            raise InputError(f"{path}, line {line}: {error}") from error
        shown = "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)])
        raise InputError(f"{path} stopped before it had built the model:\n{shown.rstrip()}") from error
    finally:
        sys.argv = arguments
    return module


def _advice(found: Any, name: str, path: Path) -> str:
    """What an object is, and the line that makes a model of it."""
    libraries = [kind.__module__.partition(".")[0] for kind in type(found).__mro__]
    call = next((_IMPORTERS[library] for library in libraries if library in _IMPORTERS), None)
    if call is None and callable(found) and not isinstance(found, type):
        call = "from_function({}, X)"
    if call is None:
        return (
            f"a {type(found).__name__}, not a fitted model. Name one of robustsurv.models, or what an "
            "importer gives. robustsurv.from_function takes anything that gives survival curves."
        )
    new = "imported" if name != "imported" else "model"
    return (
        f"a {type(found).__name__}, which has to be imported first. Add these lines, with its training rows "
        f"as X{' and their outcomes as y' * call.endswith('y)')}, and give {path}:{new}.\n"
        f"    import robustsurv\n    {new} = robustsurv.{call.format(name)}"
    )
