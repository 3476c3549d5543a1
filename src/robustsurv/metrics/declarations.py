"""Checking what a user declares in a `Metric` or an `Attack`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from robustsurv.errors import InputError, RobustSurvError
from robustsurv.signatures import Keywords


def as_options(owner: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, so that a later change to the caller's mapping changes nothing."""
    if options is not None and not isinstance(options, Mapping):
        raise InputError(f"{owner}: options must map names to values, not {options!r}.")
    return dict(options or {})


def refuse_missing(keywords: Keywords, options: Mapping[str, Any]) -> None:
    if missing := [name for name in keywords.required if name not in options]:
        listed = ", ".join(f'"{name}": ...' for name in missing)
        raise InputError(
            f'{keywords.owner} needs the option "{missing[0]}", since it is called as '
            f"({', '.join([*keywords.leading, '**options'])}). "
            f"Give options={{{listed}}}, or a default in the function."
        )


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
