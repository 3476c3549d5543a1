"""Making a new outside estimator from an instance, a class or a function, with its options and seeds."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from robustsurv.errors import InputError
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import Keywords, name_of


def unfitted(source: Any, options: Mapping[str, Any], seed: int) -> Any:
    """A new estimator with the options, and with every `random_state` set from the seed."""
    with seeded_globals(seed):
        made, rest = (source, options) if is_instance(source) else called(source, options, seed)
    estimator, rest = _copy(made), {name: _copy(value) for name, value in rest.items()}
    known = {} if is_instance(source) else Keywords.of(source).defaults
    # Nested options may belong to a step that another option brings.
    for some in ({name: value for name, value in rest.items() if "__" not in name}, rest):
        Keywords(name_of(source), {**known, **options_of(estimator)}).check_known(some)
        _set(estimator, some)
    seen: Counter[type] = Counter()
    for part in _inside(estimator, set()):
        if "random_state" in options_of(part, deep=False):
            # Members of one class, as in an ensemble, must not become copies of each other.
            own = np.random.SeedSequence([seed, seen[type(part)]]).generate_state(1)[0]
            _set(part, {"random_state": int(own) if seen[type(part)] else seed})
            seen[type(part)] += 1
    return estimator


def is_estimator(candidate: Any) -> bool:
    """Whether a class or an instance has `fit` and `predict`. A wrapper may hide the latter until fitted."""
    return hasattr(candidate, "fit") and (
        hasattr(type(candidate), "predict") or hasattr(candidate, "predict")
    )


def is_instance(candidate: Any) -> bool:
    return is_estimator(candidate) and not isinstance(candidate, type)


def called(function: Any, options: Mapping[str, Any], seed: int) -> tuple[Any, dict[str, Any]]:
    """What a class or function gives for the options that it takes, and the other options."""
    keywords = Keywords.of(function)
    taken = {n: v for n, v in options.items() if n in keywords.names or (keywords.open and "__" not in n)}
    if "random_state" in keywords.names:
        taken["random_state"] = seed
    if any(name not in taken for name in keywords.required):
        keywords.check([name for name in options if "__" not in name] + list(taken))
    try:
        made = function(**taken)
    except TypeError as error:
        if not keywords.open:
            raise
        raise InputError(f"{keywords.owner}: unknown option among {', '.join(taken)}: {error}") from error
    return made, {name: value for name, value in options.items() if name not in taken}


def _follows_scikit_learn(part: Any) -> bool:
    has_both = hasattr(part, "get_params") and hasattr(part, "set_params") and not isinstance(part, type)
    return has_both and ("deep" in (keywords := Keywords.of(part.get_params)).names or keywords.open)


def _copy(part: Any) -> Any:
    return clone(part) if _follows_scikit_learn(part) else copy.deepcopy(part)


def options_of(part: Any, deep: bool = True) -> dict[str, Any]:
    """Without scikit-learn's methods, an object's options are its public attributes."""
    if _follows_scikit_learn(part):
        return part.get_params(deep=deep)
    return {name: value for name, value in getattr(part, "__dict__", {}).items() if not name.startswith("_")}


def _set(part: Any, options: Mapping[str, Any]) -> None:
    if _follows_scikit_learn(part):
        part.set_params(**options)
    else:
        vars(part).update(options)


def _inside(value: Any, seen: set[int]) -> Iterator[Any]:
    """The estimators and the splitters in `value`, at any depth, and outer ones first."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _inside(item, seen)
    elif isinstance(value, type) or id(value) in seen:
        return
    elif hasattr(value, "fit") or hasattr(value, "get_n_splits"):
        seen.add(id(value))
        yield value
        yield from _inside(options_of(value, deep=False), seen)
