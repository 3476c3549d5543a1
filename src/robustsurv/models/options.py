"""A model's options: scikit-learn's `get_params`, `set_params` and `clone`, and checks worded alike."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from robustsurv.errors import InputError, unknown
from robustsurv.signatures import Keywords
from robustsurv.threat import Threat


@dataclass(kw_only=True, repr=False, eq=False)
class Configurable(BaseEstimator):
    """Its options are its dataclass fields, and the arguments of any `__init__` that a subclass writes.

    scikit-learn alone would see only the latter, and so reset the fields in every clone.
    """

    @classmethod
    def _get_param_names(cls) -> list[str]:
        names = {field.name for field in fields(cls) if field.init} | set(Keywords.of(cls).names)
        for base in cls.__mro__:
            own = vars(base)
            if issubclass(base, Configurable) and "__init__" in own and "__dataclass_fields__" not in own:
                names.update(Keywords.of(own["__init__"], after=1).names)
        return sorted(names)

    @classmethod
    def _from_options(cls, options: Mapping[str, Any]) -> Self:
        """Those that the constructor does not name are set afterwards."""
        keywords = Keywords.of(cls)
        named = {name: value for name, value in options.items() if name in keywords.names}
        keywords.check(named)
        model = cls(**named)
        for name in options.keys() - named.keys():
            setattr(model, name, options[name])
        return model

    def _parts(self) -> dict[str, Keywords]:
        """The options, at their present values, of each user's object inside, by the option that holds it."""
        return {}

    def _set_part(self, part: str, options: Mapping[str, Any]) -> None:
        """Change a part's options. The user's object may be shared, so it stays as it is."""
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name, as scikit-learn reads them.

        Args:
            deep: Whether to add the options of the model's parts, such as ``defence__steps``.

        Returns:
            A dictionary from each option's name to its value.
        """
        for name in self._get_param_names():
            if not hasattr(self, name):
                raise InputError(
                    f"{type(self).__name__}.__init__ must keep each of its arguments, so that the model can "
                    f"be copied and saved. Add self.{name} = {name}."
                )
        options = super().get_params(deep)
        for part, keywords in self._parts().items() if deep else ():
            options |= {f"{part}__{name}": value for name, value in keywords.defaults.items()}
        return options

    def set_params(self, **options: Any) -> Self:
        """Change options in place. They take effect at the next `fit`.

        Args:
            options: New values by name. ``defence__steps`` reaches the option ``steps`` of the defence.

        Returns:
            The model itself.
        """
        own = {name: value for name, value in options.items() if "__" not in name}
        Keywords(type(self).__name__, self.get_params(deep=False)).check_known(own)
        self._derive(own)
        for name, value in own.items():
            setattr(self, name, value)
        rest = {name: value for name, value in options.items() if name not in own}
        for part, keywords in self._parts().items() if rest else ():
            names = [name for name in rest if name.startswith(f"{part}__")]
            if inner := {name.removeprefix(f"{part}__"): rest.pop(name) for name in names}:
                keywords.check_known(inner)
                self._set_part(part, inner)
        if rest:
            Keywords(type(self).__name__, self.get_params()).check_known(rest)
        return super().set_params(**rest)

    def __sklearn_clone__(self) -> Self:
        options = self.get_params(deep=False)
        model = self._from_options({name: clone(value, safe=False) for name, value in options.items()})
        if hasattr(self, "_metadata_request"):
            model._metadata_request = clone(self._metadata_request, safe=False)
        return model

    def _derive(self, changes: Mapping[str, Any]) -> None:
        """Redo what a subclass's constructor works out from its arguments, such as ``hidden=(width,)``."""
        present = {name: getattr(self, name) for name in Keywords.of(type(self)).names}
        if changed := {name: value for name, value in changes.items() if name in present}:
            before, after = (vars(type(self)(**options)) for options in (present, present | changed))
            for name, value in after.items():
                if name not in before or not _same(before[name], value):
                    setattr(self, name, value)


def _same(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except (ValueError, RuntimeError):  # arrays and tensors compare by element
        return False


def check_number(
    model: object,
    name: str,
    *,
    least: float = 0,
    most: float = math.inf,
    whole: bool = False,
    optional: bool = False,
) -> None:
    """Refuse an option that is not a finite number from `least` to `most`."""
    value = getattr(model, name)
    if value is None and optional:
        return
    if not (
        isinstance(value, Integral if whole else Real)
        and math.isfinite(value)
        and least <= float(value) <= most
    ):
        span = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{type(model).__name__}: {name} must be {kind}, {span}, not {value!r}.")


def check_flag(model: object, name: str) -> None:
    value = getattr(model, name)
    if value not in (True, False):
        raise InputError(f"{type(model).__name__}: {name} must be True or False, not {value!r}.")


def check_threat(model: object, name: str) -> None:
    value = getattr(model, name)
    if not isinstance(value, Threat | None):
        raise InputError(
            f"{type(model).__name__}: {name} must be a Threat, such as Threat(eps=0.5), not {value!r}."
        )


def check_choice(model: object, name: str, valid: Collection[str]) -> None:
    value = getattr(model, name)
    if not isinstance(value, str) or value not in valid:
        raise InputError(f"{type(model).__name__}: {unknown(name, value, valid)}")
