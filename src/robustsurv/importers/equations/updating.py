"""An equation with a new baseline, and perhaps a new slope and added inputs, as an equation again."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustsurv.data.values import Reading
from robustsurv.errors import InputError
from robustsurv.importers.equations.document import Document, Table, is_by_group
from robustsurv.importers.equations.terms import centred_text, column_text, sum_text
from robustsurv.wording import listed, significant, unused_name

# Of each number that an update writes.
DIGITS = 6
_RISK = re.compile(r"""("[^"]*"|'[^']*'|`[^`]+`)|(?<![\w.])risk(?![\w.])""")


@dataclass(frozen=True)
class AddedInput:
    """The log hazard ratio of one more unit or of each level, and the value that stands in for a gap."""

    effect: float | Table
    usual: float | str
    reading: Reading | None


@dataclass(frozen=True)
class EquationChange:
    """The new log cumulative hazard is ``slope * log H(at)``, plus the `added` terms, plus the `baseline`'s.

    Attributes:
        ends: To which ``log H(at)`` is clipped.
        baseline: For each time. An added number counts from its usual value.
        usual_score: Of the equation's own ``risk``, on which a new slope is centred.
    """

    at: float
    slope: float
    ends: tuple[float, float]
    added: Mapping[str, AddedInput]
    baseline: Mapping[float, float]
    usual_score: float


def updated_document(document: Document, change: EquationChange, columns: Collection[str]) -> Document:
    """As much as can stays as it was published. `columns` are the equation's."""
    content, taken = document.model_dump(), {*columns, *change.added, *document.let, *document.tables}

    def new(part: str, name: str, value: Any) -> str:
        taken.add(name := unused_name(name, taken))
        content[part][name] = value
        return name

    terms = []
    for name, each in change.added.items():
        if name in {"risk", *document.let} or "`" in name:
            raise InputError(
                f'--add: the equation cannot take a column named "{name}". Rename it in the table.'
            )
        if isinstance(each.effect, dict):
            content["levels"][name] = list(each.effect)
            effects = {level: significant(size, DIGITS) for level, size in each.effect.items()}
            terms.append((1.0, f"{new('tables', 'added', effects)}({column_text(name)})"))
        else:
            terms.append(
                (significant(each.effect, DIGITS), centred_text(column_text(name), float(each.usual)))
            )
        _fill_gaps(content, name, each)
    if change.added and document.imputation:
        content["imputation"] += f"\nA missing {listed(change.added, word='or')} takes its usual local value."
    slope = significant(change.slope, DIGITS)
    published = (document.probability or document.survival).get(change.at)
    content |= {"probability": {}, "survival": {}, "baseline_survival": {}}
    if published is None:
        changed = bool(terms) or change.slope != 1
        centre = significant(change.usual_score, 3) * changed
        if changed:
            score = centred_text(new("let", "original_score", document.risk), centre)
            content["risk"] = sum_text([(slope, score), *terms])
        content["baseline_survival"] = _by_group(document.baseline_survival, change, centre)
    elif isinstance(published, dict) and not terms:
        log_hazards = {
            band: _log_hazard(1 - p if document.probability else p, change) for band, p in published.items()
        }
        content["probability"] = {
            time: {
                band: significant(-math.expm1(-math.exp(base + own)), DIGITS)
                for band, own in log_hazards.items()
            }
            for time, base in change.baseline.items()
        }
    else:
        score = new("let", "original_score", document.risk) if document.risk else ""
        if isinstance(published, dict):
            published = f"{new('tables', 'original_table', published)}({score})"
        elif score:
            published = _RISK.sub(lambda found: found[1] or score, published)
        chance = new("let", "original_survival", f"1 - ({published})" if document.probability else published)
        # A survival of exactly 0 or 1 has no log of its hazard.
        most, least = np.exp(-np.exp(change.ends)).clip(1e-300, 1 - 1e-15).tolist()
        content["risk"] = sum_text([(slope, f"log(-log(min(max({chance}, {least!r}), {most!r})))"), *terms])
        content["baseline_survival"] = _curve(change, 0)
    return Document.model_validate(content)


def _fill_gaps(content: dict[str, Any], name: str, added: AddedInput) -> None:
    """In a regression, an input without covariances takes its mean, and leaves the others' gaps alone."""
    if added.reading:
        content["readings"][name] = added.reading
    if not (regression := content["regression"]):
        content["if_missing"][name] = added.usual
        return
    means = {name: added.usual}
    if isinstance(added.effect, dict):
        means = {f"{name}={level}": float(level == added.usual) for level in added.effect}
    for entry, mean in means.items():
        alone = [0] * len(regression) + [1]
        regression[entry] = {"mean": mean, "sd": 1, "within": (mean, mean), "covariance": alone}


def _by_group(baseline: Mapping[Any, Any], change: EquationChange, centre: float) -> dict[Any, Any]:
    if is_by_group(baseline):
        return {key: _by_group(each, change, centre) for key, each in baseline.items()}
    hazard = max(-math.log(baseline[change.at]), 1e-300)
    return _curve(change, change.slope * (centre + math.log(hazard)))


def _curve(change: EquationChange, shift: float) -> dict[float, float]:
    """A survival near 1 keeps as many digits of its distance from there."""
    hazards = {time: math.exp(base + shift) for time, base in change.baseline.items()}
    return {
        time: significant(math.exp(-hazard), DIGITS - min(math.floor(math.log10(hazard or 1)), 0))
        for time, hazard in hazards.items()
    }


@np.errstate(divide="ignore")
def _log_hazard(survival: float, change: EquationChange) -> float:
    return change.slope * float(np.log(0 - np.log(survival)).clip(*change.ends))
