"""What the reference lists, and what each docstring says. The site and its test both read it from here."""

import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path

REFERENCE = Path(__file__).parents[1] / "reference"

# Public only because other modules of the package call them. The reference leaves them out.
INTERNAL = {
    "SurvivalModel": "check_options fit_entries fit_preprocessor holds_out restore stacks_with",
    "FittedModel": (
        "band checked_times encoded_refusals fitted_on gives_incidence outcome_name provenance read_outcomes "
        "recorded regions risk_times title unlike_columns when_missing"
    ),
    "CauseSpecific": "has_own_codes impute needs_pickle of_estimators random_state scale",
    "Preprocessor": (
        "as_recorded encode filled from_state imputes_from_row positions raw_numbers read select state "
        "with_divisor with_gaps with_schema"
    ),
    "Threat": "allowance fixed_among parts",
    "Uncertainty": "as_json correlation for_columns from_json only",
    "Attack": "built_in takes_all_regions title",
    "Fault": "draw title",
    "Records": "misread_columns stacked",
    "Metric": "built_in by_row check_parts",
    "Defence": "is_built_in keywords loss name of",
    "Objective": "baseline closed_form gives missing refresh signature",
    "RowRegion": "read require_inside",
    "Assessed": "stored",
    "TimeScale": "horizon",
}


def listed(page: Path) -> list[str]:
    """The full names in a reference page's tables."""
    return re.findall(r"^ +~(robustsurv\.[\w.]+)$", page.read_text(), re.MULTILINE)


def resolve(name: str) -> object:
    module, _, attribute = name.rpartition(".")
    return getattr(pkgutil.resolve_name(f"{module}:"), attribute)


def section(docstring: str | None, title: str) -> str:
    """The indented lines under a Google-style heading."""
    found = re.search(
        rf"^{title}:\n((?:(?: .*)?\n)*)", inspect.cleandoc(docstring or "") + "\n", re.MULTILINE
    )
    return found[1].rstrip() if found else ""


def entries(docstring: str | None, title: str) -> dict[str, str]:
    """A section's text by name. ``low, high: ...`` describes both."""
    found = re.findall(
        r"^    (\*{0,2}\w[\w, ]*): (.*(?:\n {5,}.*)*)", section(docstring, title), re.MULTILINE
    )
    return {name.strip("* "): " ".join(text.split()) for names, text in found for name in names.split(",")}


def own_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if base.__module__.startswith("robustsurv")]


def members(kind: type) -> dict[str, type]:
    """Each public method and property, with the class that it comes from."""
    bases = own_bases(kind)
    hidden = {name for base in bases for name in INTERNAL.get(base.__name__, "").split()}
    return {
        name: base
        for base in reversed(bases)
        for name, value in vars(base).items()
        if (inspect.isfunction(value) or isinstance(value, property | cached_property | classmethod))
        and not name.startswith("_")
        and name not in hidden
    }


def docstrings(owner: object, member: str | None = None) -> list[str]:
    """Its own docstring, and then those that it inherits."""
    if not inspect.isclass(owner):
        return [owner.__doc__ or ""]
    if member is None:
        return [vars(base).get("__doc__") or "" for base in own_bases(owner)]
    return [vars(base)[member].__doc__ or "" for base in own_bases(owner) if member in vars(base)]


def parameters(owner: object, member: str | None = None) -> list[str]:
    target = owner if member is None else getattr(owner, member)
    if not callable(target) or (inspect.isclass(target) and issubclass(target, BaseException)):
        return []
    return [name for name in inspect.signature(target).parameters if name != "self" and name[0] != "_"]


def arguments(
    owner: object, member: str | None = None, titles: tuple[str, ...] = ("Args",)
) -> dict[str, str]:
    """Each documented parameter's text, in the signature's order. The nearest class has the last word."""
    known: dict[str, str] = {}
    for docstring in reversed(docstrings(owner, member)):
        for title in titles:
            known |= entries(docstring, title)
    return {name: known[name] for name in parameters(owner, member) if name in known}
