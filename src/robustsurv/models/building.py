"""An unfitted model from a name or a user's object, with each option handed to the part that has it."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from robustsurv.entries import look_up
from robustsurv.errors import InputError, unknown
from robustsurv.models.base import SurvivalModel
from robustsurv.registry import ESTIMATORS, PLUGIN_BUILDER
from robustsurv.signatures import Keywords
from robustsurv.threat import Threat


def build(model: Any, options: Mapping[str, Any] | None = None) -> SurvivalModel:
    """An unfitted model, from a name or from an object of your own, which is left as it is.

    An *outside estimator* is one in scikit-survival's style, with ``fit(X, y)`` and ``predict(X)``. A
    ``Pipeline`` and a ``GridSearchCV`` count too. It is given encoded rows, takes no defence, and cannot be
    saved. Its fitted copy is ``estimator_``.

    - After fitting, it goes through `from_sksurv`. If every step has bounds, the model predicts through that
      checked copy and is certified. Otherwise it is called as it is and attacked by search, and
      ``why_uncertified`` gives the reason. Only a linear Cox model has gradients.
    - Curves come from ``predict_survival_function``. They are 1 at time 0, and flat after the last training
      time. Without that method, the scores that need curves are NaN with the reason.
    - Risk is ``predict``. Where scikit-survival marks that as a time, as for ``IPCRidge``, its sign is
      turned.
    - Every ``random_state`` in it is set from the model's own. The global generators of Python, NumPy and
      torch are seeded while it runs and put back afterwards, so fit such models side by side in processes,
      and not in threads.
    - Weights that differ between rows go to ``fit`` as ``sample_weight``. An estimator without that argument
      refuses them.
    - ``CoxPHSurvivalAnalysis`` with ``alpha=0`` has no unique fit on a column per level. Alone or after
      scalers, it is given the columns without the redundant ones, so each category's first level is its
      reference.

    Args:
        model: A registered name; a `SurvivalModel` subclass or instance; an `nn.Module` subclass; the class
            or an instance of an estimator in scikit-survival's style; or a function of keyword options that
            gives a `SurvivalModel` or such an estimator. A function that is annotated ``-> nn.Module`` counts
            as a module's class.
        options: A plain name reaches the model, or else the defence or the module that has it. ``defence__x``
            and ``module__x`` reach theirs in any case. An outside estimator gets all, except `random_state`,
            which seeds it.

    Returns:
        A `SurvivalModel` that is ready for ``fit``.

    Example:
        >>> from sksurv.tree import SurvivalTree
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import build
        >>> build("cox", {"alpha": 10})
        Cox(alpha=10)
        >>> cohort = simulate(200)
        >>> "bounds" in build(SurvivalTree, {"max_depth": 2}).fit(cohort.X, cohort.y).abilities
        True
    """
    if isinstance(model, str):
        return configured(look_up("model", model, ESTIMATORS).load(), options or {})
    # By name, so that a built-in model needs none of the code for users' objects.
    return PLUGIN_BUILDER.load()(model, options or {})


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
