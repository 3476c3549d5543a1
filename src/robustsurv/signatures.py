"""Reading the name, the description and the options of a user's function or class."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from robustsurv.errors import InputError, unknown

_Parameter = inspect.Parameter
_BY_POSITION = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class Keywords:
    """The keyword parameters of something callable.

    Attributes:
        owner: Its name, for errors.
        defaults: The parameters that have one, and `required` the others.
        open: Whether it takes any other keyword too.
        leading: Its own names for the first parameters, which the caller fills by position.
    """

    owner: str
    defaults: Mapping[str, Any]
    required: tuple[str, ...] = ()
    open: bool = False
    leading: tuple[str, ...] = ()

    @classmethod
    def of(cls, function: Callable[..., Any], after: int = 0) -> Self:
        """Without the first `after` parameters, which the caller fills by position."""
        parameters = list(inspect.signature(function).parameters.values())
        leading = tuple(p.name for p in parameters[:after] if p.kind in _BY_POSITION)
        named = [p for p in parameters[len(leading) :] if p.kind in _BY_NAME]
        return cls(
            name_of(function),
            {p.name: p.default for p in named if p.default is not p.empty},
            tuple(p.name for p in named if p.default is p.empty),
            any(p.kind is _Parameter.VAR_KEYWORD for p in parameters),
            leading,
        )

    @classmethod
    def checked(cls, owner: str, function: Callable[..., Any], fixed: Sequence[str]) -> Self:
        """Those of a function that is called with the arguments `fixed` first. Any other thing is refused."""
        call = f"({', '.join(fixed)}, **options)"
        if isinstance(function, type):
            raise InputError(f"{owner} is a class. Give a function {call}, or an instance to call so.")
        try:
            keywords = cls.of(function, after=len(fixed))
        except (TypeError, ValueError):
            raise InputError(f"{owner} must be a function {call}, not {function!r}.") from None
        swapped = any(name in fixed and name != fixed[place] for place, name in enumerate(keywords.leading))
        if swapped or not takes_arguments(function, len(fixed)):
            taken = ", ".join(inspect.signature(function).parameters)
            raise InputError(f"{owner} takes ({taken}). Write it as a function {call}.")
        return replace(keywords, owner=owner)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.required, *self.defaults)

    def check_known(self, options: Collection[str]) -> None:
        for name in options:
            if name not in self.names and not self.open:
                ending = "" if self.names else " It has no options."
                raise InputError(f"{self.owner}: {unknown('option', name, self.names)}{ending}")

    def check(self, options: Collection[str], prefix: str = "") -> None:
        """Refuse an unknown or a missing option. The user reaches an option as `prefix` and its name."""
        self.check_known(options)
        for name in self.required:
            if name not in options:
                raise InputError(f'{self.owner}: the option "{name}" has no default. Set {prefix}{name}.')


def takes_arguments(function: Any, count: int) -> bool:
    """Whether `function` can be called with `count` arguments by position, and options by keyword."""
    try:
        inspect.signature(function).bind_partial(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True


def name_of(code: Any) -> str:
    """The name of a function or a class, or of an object's class."""
    return getattr(_inner(code), "__name__", type(_inner(code)).__name__)


def description_of(code: Any) -> str:
    """The first paragraph of its own docstring, on one line. Empty if it has none."""
    return " ".join(inspect.cleandoc(_inner(code).__doc__ or "").partition("\n\n")[0].split())


def described(code: Any) -> str:
    """Its description, or else its name."""
    return description_of(code) or name_of(code)


def is_built_in(function: object) -> bool:
    return (getattr(_inner(function), "__module__", None) or "").startswith("robustsurv.")


def is_generator(function: object) -> bool:
    function = _inner(function)
    return inspect.isgeneratorfunction(function) or inspect.isgeneratorfunction(type(function).__call__)


def _inner(function: object) -> object:
    while isinstance(function, partial):
        function = function.func
    return function
