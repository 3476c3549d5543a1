"""Handing each option to whichever has it: the model, or a part such as its defence."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from robustsurv.errors import InputError, unknown
from robustsurv.models.base import SurvivalModel
from robustsurv.signatures import Keywords
from robustsurv.threat import Threat


def configured(model: SurvivalModel | type[SurvivalModel], options: Mapping[str, Any]) -> SurvivalModel:
    """A new model of this class, or a copy of this one, with options as YAML holds them."""
    if not isinstance(model, type) and model.competing:
        wrapper, inner = clone(model), {name.removeprefix("estimator__"): v for name, v in options.items()}
        return wrapper.set_params(estimator=configured(inner.pop("estimator", wrapper.estimator), inner))
    kind: Any = model if isinstance(model, type) else type(model)
    names = kind._get_param_names()
    own = {name: _typed(kind, name, value) for name, value in options.items() if name in names}
    rest = {name: value for name, value in options.items() if name not in own}
    if rest.get("defence", "") is None:
        del rest["defence"]
    if isinstance(model, type) and any(name not in own for name in Keywords.of(kind).required):
        Keywords(kind.__name__, dict.fromkeys(names)).check_known(rest)  # a typo is the likelier cause
    made = model._from_options(own) if isinstance(model, type) else clone(model).set_params(**own)
    return made.set_params(**{_full_name(made, name): value for name, value in rest.items()})


def _typed(kind: type, name: str, value: Any) -> Any:
    if name == "threat" and isinstance(value, Mapping):
        Keywords.of(Threat).check_known(value)
        return Threat(**value)
    return tuple(value) if isinstance(value, list) and isinstance(getattr(kind, name, None), tuple) else value


def _full_name(model: SurvivalModel, name: str) -> str:
    """The name by which `set_params` reaches an option that is not the model's own."""
    parts = model._parts()
    if name.partition("__")[0] in model._get_param_names():
        return name
    owners = [part for part, keywords in parts.items() if name in keywords.names]
    owners = owners or [part for part, keywords in parts.items() if keywords.open]
    if len(owners) > 1:
        raise InputError(
            f'{type(model).__name__}: the {" and the ".join(owners)} both take the option "{name}". '
            f"Write {' or '.join(f'{part}__{name}' for part in owners)}."
        )
    if not owners:
        valid = [*model._get_param_names(), *(name for part in parts.values() for name in part.names)]
        raise InputError(f"{type(model).__name__}: {unknown('option', name, valid)}")
    return f"{owners[0]}__{name}"
