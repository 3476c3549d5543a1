"""Naming the attacks and metrics that the parameters give as ``module:name``."""

from typing import Any

from robustsurv.benchmark.fields import check_plugin
from robustsurv.benchmark.specs.base import is_plugin
from robustsurv.errors import InputError


def name_plugins(given: dict[str, Any], kind: str) -> dict[str, Any]:
    """``attacks: ["lab:jitter"]`` is short for ``attacks: [jitter]`` with an entry in `per_attack`.

    The same goes for metrics, and for the terms of `select`. What is malformed is left for the schema.
    """
    if not isinstance(given.get(f"per_{kind}", {}), dict):
        return given
    own = dict(given.get(f"per_{kind}", {}))

    def named(source: Any, place: str) -> Any:
        if not (isinstance(source, str) and is_plugin(source)):
            return source
        name = check_plugin(source, f"{place}: ").partition(":")[2]
        own[name] = {kind: source} | (own[name] if isinstance(own.get(name), dict) else {})
        if own[name][kind] != source:
            raise InputError(f'{place}: two are called "{name}". Name one under per_{kind}.')
        return name

    def in_select(section: Any, place: str) -> Any:
        if not (isinstance(section, dict) and isinstance(terms := section.get("select"), dict | list)):
            return section
        renamed = [
            term | {kind: named(term[kind], place)} if isinstance(term, dict) and kind in term else term
            for term in (terms if isinstance(terms, list) else [terms])
        ]
        return section | {"select": renamed}

    if isinstance(listed := given.get(f"{kind}s"), list):
        given = given | {f"{kind}s": [named(source, f"{kind}s") for source in listed]}
    given = in_select(given, "select")
    if isinstance(methods := given.get("per_method"), dict):
        methods = {name: in_select(keys, f"per_method.{name}.select") for name, keys in methods.items()}
        given = given | {"per_method": methods}
    return given | {f"per_{kind}": own} if own else given
