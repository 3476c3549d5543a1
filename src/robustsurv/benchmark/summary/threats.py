"""A run's threat in plain words."""

from robustsurv.benchmark.summary.results import Results
from robustsurv.data.threat_words import describe_eps, describe_errors
from robustsurv.methods.settings import ThreatShape
from robustsurv.wording import listed

_NAMED_TOLERANCES = 6


def eps_unit(run: Results, dataset: str) -> str:
    return "standard deviations" if _moves_every_number(run, dataset) else "multiples of the tolerance"


def error_size(run: Results, eps: float) -> str:
    """An eps in words that need no definition, if all datasets share them."""
    if any(run.threat(dataset).get("exact_numbers") for dataset in run.datasets):
        return f"eps {eps:g}"
    by_tolerance = {bool(run.threat(dataset)["tolerance"]) for dataset in run.datasets}
    if len(by_tolerance) > 1:
        return f"eps {eps:g}"
    if by_tolerance.pop():
        return "the stated tolerances" if eps == 1 else f"{eps:g} times the stated tolerances"
    return describe_eps(eps)


def allowed_error(run: Results, eps: float) -> str:
    """What may be wrong at `eps`, as a clause."""
    threats = [run.threat(dataset) for dataset in run.datasets]
    if any(threat != threats[0] for threat in threats):
        return f"the inputs may be wrong by each dataset's own allowance at eps {eps:g}"
    threat = ThreatShape(**threats[0]).unit().scaled(eps)
    return describe_errors(threat, error_size(run, eps), _NAMED_TOLERANCES)


def eps_meaning(run: Results, dataset: str) -> str:
    if not any(run.eps):
        return "Every input is scored as it was recorded."
    threat = run.threat(dataset)
    changes = threat["category_changes"]
    if threat["tolerance"]:
        meaning = (
            "eps is a multiple of the stated tolerances, so 1 is as stated. Other numbers stay as recorded."
        )
        if level := threat.get("level"):
            meaning += (
                f" They are a box that holds {100 * level:g}% of patients' random errors, so of those errors "
                "a certificate says only what is likely."
            )
    elif threat.get("exact_numbers"):
        meaning = "Numbers stay as recorded."
    else:
        meaning = "eps is how far each number may move, in standard deviations of the training rows."
    if changes:
        when = "at any eps above 0" if threat.get("exact_numbers") else "too"
        meaning += f" Up to {changes} of a patient's categories may change {when}."
    elif changes is None and _moves_every_number(run, dataset):
        meaning += " As in the SAWAR paper, the 0/1 columns of categories move in the same way."
    else:
        meaning += " Categories stay as recorded."
    return meaning + " An imputed value has no error of its own."


def threat_meaning(run: Results) -> str:
    """As `eps_meaning`, for all datasets at once, and with the `competing_sentences`."""
    meanings = {eps_meaning(run, dataset) for dataset in run.datasets}
    differs = "The threat differs between datasets, as the run's parameters say."
    return " ".join([meanings.pop() if len(meanings) == 1 else differs, *competing_sentences(run)])


def competing_sentences(results: Results) -> list[str]:
    """What the scores mean where causes compete. Empty if they do nowhere."""
    if not (names := [name for name in results.datasets if results.competes(name)]):
        return []
    where = "every dataset" if len(names) == len(results.datasets) > 1 else listed(names, 6)
    return [
        f"Another cause competes with the event in {where}. There each method is fitted once for each cause, "
        "and scored on the event's cumulative incidence. Concordance is Wolbers'."
    ]


def threat_differences(old: Results, new: Results) -> list[str]:
    """The keys of `threat` that mean something else on some dataset that both runs have."""
    pairs = [(_unit(old, name), _unit(new, name)) for name in old.datasets if name in new.datasets]
    return list(dict.fromkeys(key for was, now in pairs for key in was if was[key] != now[key]))


def _moves_every_number(run: Results, dataset: str) -> bool:
    return bool(ThreatShape(**run.threat(dataset)).unit().eps)


def _unit(run: Results, dataset: str) -> dict[str, object]:
    threat = ThreatShape(**run.threat(dataset)).unit()
    return {
        "exact_numbers": not (threat.eps or threat.tolerance),
        "tolerance": {column: threat.allowance(column) for column in threat.tolerance},
        "ranges": threat.ranges,
        "fixed": set(threat.fixed),
        # Stated tolerances move no category, even under the paper's ball.
        "category_changes": (threat.category_changes or 0) if threat.tolerance else threat.category_changes,
    }
