"""Reading the name, the description and the options of the function inside a `Metric` or an `Attack`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from inspect import Parameter
from typing import Any

from robustsurv.errors import InputError, RobustSurvError, unknown

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def name_of(function: object) -> str:
    function = _inner(function)
    return getattr(function, "__name__", type(function).__name__)


def description_of(function: object) -> str:
    """The first paragraph of the docstring, on one line."""
    return " ".join((inspect.getdoc(_inner(function)) or "").split("\n\n")[0].split())


def is_built_in(function: object) -> bool:
    return (getattr(_inner(function), "__module__", None) or "").startswith("robustsurv.")


def is_generator(function: object) -> bool:
    function = _inner(function)
    return inspect.isgeneratorfunction(function) or inspect.isgeneratorfunction(type(function).__call__)


class Parameters:
    """What a function takes: first the `fixed` arguments, which we give it, and then its options.

    Attributes:
        leading: The function's own names for the fixed arguments.
        defaults: Of the options that have one.
    """

    def __init__(self, owner: str, function: Callable[..., Any], fixed: Sequence[str]) -> None:
        self.owner, self.call = owner, f"({', '.join(fixed)}, **options)"
        if isinstance(function, type):
            raise InputError(f"{owner} is a class. Give a function {self.call}, or an instance to call so.")
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise InputError(f"{owner} must be a function {self.call}, not {function!r}.") from None
        every = list(signature.parameters.values())
        self.leading = [each.name for each in every if each.kind in _POSITIONAL][: len(fixed)]
        open_ended = any(each.kind is Parameter.VAR_POSITIONAL for each in every)
        swapped = any(name in fixed and name != fixed[place] for place, name in enumerate(self.leading))
        if swapped or (len(self.leading) < len(fixed) and not open_ended):
            raise InputError(
                f"{owner} takes ({', '.join(signature.parameters)}). Write it as a function {self.call}."
            )
        options = [each for each in every if each.kind in _BY_KEYWORD and each.name not in self.leading]
        self.names = [each.name for each in options]
        self.defaults = {each.name: each.default for each in options if each.default is not each.empty}
        self.takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in every)

    def refuse_unknown(self, options: Iterable[str]) -> None:
        for option in options:
            if option not in self.names and not self.takes_any:
                none = "" if self.names else " It has no options."
                raise InputError(f"{self.owner}: {unknown('option', option, self.names)}{none}")

    def refuse_missing(self, options: Iterable[str]) -> None:
        given = {*options, *self.defaults}
        if missing := [name for name in self.names if name not in given]:
            listed = ", ".join(f'"{name}": ...' for name in missing)
            raise InputError(
                f'{self.owner} needs the option "{missing[0]}", since it is called as {self.call}. '
                f"Give options={{{listed}}}, or a default in the function."
            )


def as_options(owner: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, so that a later change to the caller's mapping changes nothing."""
    if options is not None and not isinstance(options, Mapping):
        raise InputError(f"{owner}: options must map names to values, not {options!r}.")
    return dict(options or {})


def one_or_several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def check_text(owner: str, **texts: object) -> None:
    for field, text in texts.items():
        if not isinstance(text, str):
            raise InputError(f"{owner}: {field} must be text, not {text!r}.")


def refuse_repeats(kind: str, names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f'Two {kind}s are named "{name}", so their results could not be told apart. '
                f"Leave one out, or rename it with {kind.capitalize()}(..., name=...)."
            )


@contextmanager
def noting(place: str) -> Iterator[None]:
    """Let an error keep its type and traceback, and add where it came from."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not isinstance(error, RobustSurvError):
            error.add_note(place)
        raise


def _inner(function: object) -> object:
    while isinstance(function, partial):
        function = function.func
    return function
