"""The model that an assessment saved, as an equation."""

from typing import Any

from robustsurv.assessment.development import WrittenEquation


def saved_equation(assessed: Any) -> WrittenEquation:
    return WrittenEquation()
