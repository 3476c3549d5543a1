"""The options of a user's function or class, read from its signature."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from robustsurv.errors import InputError, unknown

_Parameter = inspect.Parameter


@dataclass(frozen=True)
class Keywords:
    """The keyword parameters of something callable.

    Attributes:
        owner: Its name, for errors.
        defaults: The parameters that have one, and `required` the others.
        open: Whether it takes any other keyword too.
    """

    owner: str
    defaults: Mapping[str, Any]
    required: tuple[str, ...] = ()
    open: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any], after: int = 0) -> Self:
        """Without the first `after` parameters, which the caller fills by position."""
        parameters = list(inspect.signature(function).parameters.values())
        by_name = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
        named = [p for p in parameters[after:] if p.kind in by_name]
        return cls(
            name_of(function),
            {p.name: p.default for p in named if p.default is not p.empty},
            tuple(p.name for p in named if p.default is p.empty),
            any(p.kind is _Parameter.VAR_KEYWORD for p in parameters),
        )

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


def takes_one_argument(function: Any) -> bool:
    """Whether `function` can be called with one argument by position, and options by keyword."""
    try:
        inspect.signature(function).bind_partial(None)
    except (TypeError, ValueError):
        return False
    return True


def name_of(code: Any) -> str:
    """The name of a function or a class, or of an object's class."""
    return name_of(code.func) if isinstance(code, partial) else getattr(code, "__name__", type(code).__name__)


def described(code: Any) -> str:
    """The first paragraph of its own docstring, on one line, or else its name."""
    text = inspect.cleandoc((code.func if isinstance(code, partial) else code).__doc__ or "")
    return " ".join(text.partition("\n\n")[0].split()) or name_of(code)
