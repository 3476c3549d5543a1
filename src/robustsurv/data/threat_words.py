"""A threat in plain words."""

from robustsurv.threat import Threat


def describe_threat(threat: Threat) -> str:
    """One sentence on what may be wrong, and by how much."""
    parts = []
    for name in threat.tolerance:
        amount, relative = threat.allowance(name)
        parts.append(f'"{name}" by up to {100 * amount:g}%' if relative else f'"{name}" by up to {amount:g}')
    if threat.eps:
        columns = "numeric" if threat.keeps_categories_valid else "encoded"
        other = "other " if parts else ""
        parts.append(f"every {other}{columns} column by up to {threat.eps:g} of its standard deviation")
    if changes := threat.category_changes:
        parts.append(f"up to {changes} of a patient's categories")
    if not parts:
        return "No measurement error was stated."
    staying = [f'"{name}"' for name in threat.fixed]
    if not threat.eps:
        staying.append("other numbers" if threat.tolerance else "numbers")
    if threat.keeps_categories_valid and not changes:
        staying.append("categories")
    rest = f" Taken as exact: {', '.join(staying)}." if staying else ""
    return f"Taken to be possibly wrong: {'; '.join(parts)}.{rest}"
