"""A threat in plain words."""

from robustsurv.threat import Threat
from robustsurv.wording import listed


def describe_threat(threat: Threat) -> str:
    """Sentences on what may be wrong, by how much, and what may not."""
    if not (threat.tolerance or threat.allows_error):
        return "No measurement error was stated."
    exact = [f'"{name}"' for name in threat.fixed] if threat.tolerance or not threat.eps else []
    if not threat.eps:
        exact.append("other numbers" if threat.tolerance else "numbers")
    if threat.tolerance and threat.keeps_categories_valid and not threat.category_changes:
        exact.append("categories")
    if threat.categories is not None and threat.category_changes:
        exact.append("other categories")
    rest = f" Taken as exact: {', '.join(exact)}." if exact else ""
    if threat.level:
        return f"For at least {100 * threat.level:g}% of patients, {describe_errors(threat)}.{rest}"
    return f"It is assumed that {describe_errors(threat)}.{rest}"


def describe_errors(threat: Threat, size: str | None = None, limit: int | None = None) -> str:
    """What may be wrong, as a clause.

    Args:
        size: Other words for the size of the errors, such as ``2 times the stated tolerances``.
        limit: Columns beyond so many are only counted.
    """
    changes, deviations = threat.category_changes, describe_eps(threat.eps)
    categories = "a patient's categories" if threat.categories is None else listed(threat.categories, limit)
    columns = "number" if threat.keeps_categories_valid else "input"
    if threat.tolerance:
        amounts = (f"{name} {_describe_parts(threat, name)}" for name in threat.tolerance)
        clause = f"the inputs may be wrong by {size or 'the stated tolerances'} ({listed(amounts, limit)})"
        clause += f", every other {columns} by {deviations}" * bool(threat.eps)
    elif threat.eps:
        clause = f"every {columns} may be wrong by {size or deviations}"
        clause += f" (but not {listed(threat.fixed, limit)})" * bool(threat.fixed)
    else:
        return f"{changes} of {categories} may be wrong" if changes else "no input may be wrong"
    if changes:
        if threat.categories is not None and len(threat.categories) <= changes:
            return f"{clause} and so may {categories}"
        return f"{clause} and so may {changes} of {categories}"
    if not threat.keeps_categories_valid:
        return f"{clause}, even the 0/1 columns of categories (the SAWAR paper's ball)"
    return clause if threat.tolerance else f"{clause} and categories stay as recorded"


def describe_eps(eps: float) -> str:
    return f"{eps:g} standard deviation{'' if eps == 1 else 's'}"


def describe_tolerance(amount: float, relative: bool) -> str:
    return f"±{100 * amount:g}%" if relative else f"±{amount:g}"


def _describe_parts(threat: Threat, name: str) -> str:
    amount, share = threat.parts(name)
    return (
        f"±({amount:g} + {100 * share:g}%)"
        if amount and share
        else describe_tolerance(*threat.allowance(name))
    )
