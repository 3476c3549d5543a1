"""Plain words for the things that the page names."""

import hashlib
import re
from collections.abc import Iterable

from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.report.run import ReportedRun
from robustsurv.threat import Threat

ATTACKS = {
    "clean": "The inputs as they were recorded.",
    "strongest": "The worst score that a search reached with real inputs inside the allowed error. "
    "The true worst case is at least this bad.",
    "certified": "A proven limit: no inputs inside the allowed error can give a worse score. "
    "The true worst case is no worse than this, and can be much better.",
    "fgsm": "One step along the gradient of the loss. The inputs are real, but it can miss far worse ones.",
    "max_hazard": "Every patient's hazard at its upper bound, which the SAWAR paper calls the worst case. "
    "No real input need reach it, and it is no worst case for a ranking: raising everyone keeps the order.",
}
METRICS = {
    "concordance": "The share of comparable pairs of patients whose risks are in the right order. "
    "0.5 is a coin toss.",
    "ibs": "The squared error of the predicted survival, averaged over time.",
    "nll": "How unlikely the outcomes are under the model, as a mean over the scored rows.",
}
METHODS = {
    "baseline": "The exponential network, trained without a defence.",
    "noise": "The exponential network, trained on inputs with random noise.",
    "fgsm": "The exponential network, trained against a one-step attack.",
    "pgd": "The exponential network, trained against a many-step attack.",
    "sawar": "The exponential network, trained on a CROWN-IBP bound of its worst loss.",
    "sawar_chord": "As sawar, with the looser likelihood bound that its authors' code takes.",
    "ibp": "The exponential network, trained on an interval bound of its worst loss.",
    "mtl_ibp": "The exponential network, trained on a blend of an attack and an interval bound.",
    "separation": "The exponential network, trained to keep the risk ranges of comparable patients apart.",
    "cox": "Cox's linear proportional hazards model.",
    "cox_categories": "Cox's model on those inputs alone that the allowed error cannot move.",
    "deep_cox": "Cox's model with a network as its risk score.",
    "dsm": "Deep Survival Machines: a mixture of parametric curves.",
    "dcm": "Deep Cox Mixtures: a mixture of Cox models.",
    "rsf": "A random survival forest.",
    "boosting": "Gradient-boosted trees on Cox's partial likelihood.",
    "weibull": "A Weibull network with one shared shape.",
    "kaplan_meier": "One curve for everyone. It ignores the inputs, so no error can move it.",
}
_UNDESCRIBED = "Defined by the parameters at the end of this page."
_NAMED_TOLERANCES = 6


def listed(names: Iterable[str], limit: int | None = None) -> str:
    """``a, b and c``, with those beyond `limit` only counted."""
    names = list(names)
    if limit and len(names) > limit + 1:
        names = [*names[:limit], f"{len(names) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def method_meaning(run: ReportedRun, method: str) -> str:
    built_in = METHODS.get(method) if run.as_built_in(method) else None
    return run.plugins("methods").get(method) or built_in or _UNDESCRIBED


def attack_meaning(run: ReportedRun, attack: str) -> str:
    return run.plugins("attacks").get(attack) or ATTACKS.get(attack, _UNDESCRIBED)


def metric_meaning(run: ReportedRun, metric: str) -> str:
    """Empty for a metric that its label has to explain."""
    return run.plugins("metrics").get(metric) or METRICS.get(metric, "")


def in_sentence(run: ReportedRun, metric: str) -> str:
    """A metric's label without its capital, unless that belongs to a name such as Uno's, or is the user's."""
    label = run.label(metric)
    if not scale_of(metric).known:
        return label
    first = label.split()[0]
    return label if first.endswith("'s") or first[1:2] == "-" else label[0].lower() + label[1:]


def split_at_methods(run: ReportedRun, text: str) -> list[str]:
    """Every second piece is a method's name, which needs marking, as some are also common words."""
    names = "|".join(map(re.escape, sorted(run.methods, key=len, reverse=True)))
    return re.split(rf"(?<![\w-])({names})(?![\w-]| attack)", text)


def file_stem(name: str) -> str:
    """A name as one harmless part of a path. One that had to change gets a hash, so no two collide."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60] or "_"
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def eps_unit(run: ReportedRun, dataset: str) -> str:
    return "multiples of the tolerance" if run.threat(dataset)["tolerance"] else "standard deviations"


def error_size(run: ReportedRun, eps: float) -> str:
    """An eps in words that need no definition, if all datasets share them."""
    by_tolerance = {bool(run.threat(dataset)["tolerance"]) for dataset in run.datasets}
    if len(by_tolerance) > 1:
        return f"eps {eps:g}"
    if by_tolerance.pop():
        return "the stated tolerances" if eps == 1 else f"{eps:g} times the stated tolerances"
    return f"{eps:g} standard deviation{'' if eps == 1 else 's'}"


def allowed_error(run: ReportedRun, eps: float) -> str:
    """What may be wrong at `eps`, as a clause."""
    threats = [run.threat(dataset) for dataset in run.datasets]
    if any(threat != threats[0] for threat in threats):
        return f"the inputs may be wrong by each dataset's own allowance at eps {eps:g}"
    threat = Threat(**threats[0]).scaled(eps)
    amounts = []
    for column in threat.tolerance:
        amount, relative = threat.allowance(column)
        amounts.append(
            f"{column} ±{100 * amount:.3g}%" if relative else f"{column} ±{float(f'{amount:.3g}'):g}"
        )
    if amounts:
        clause = f"the inputs may be wrong by {error_size(run, eps)} ({listed(amounts, _NAMED_TOLERANCES)})"
    else:
        inputs = "every input" if threat.category_changes is None else "every number"
        clause = f"{inputs} may be wrong by {error_size(run, eps)}"
        clause += f" (but not {listed(threat.fixed, _NAMED_TOLERANCES)})" if threat.fixed else ""
    if changes := threat.category_changes:
        clause += f" and so may {changes} of a patient's categories"
    return clause


def eps_meaning(run: ReportedRun, dataset: str) -> str:
    threat = run.threat(dataset)
    changes = threat["category_changes"]
    if threat["tolerance"]:
        meaning = (
            "eps is a multiple of the stated tolerances, so 1 is as stated. Other numbers stay as recorded."
        )
    else:
        meaning = "eps is how far each number may move, in standard deviations of the training rows."
    if changes:
        meaning += f" Up to {changes} of a patient's categories may change too."
    elif changes is None and not threat["tolerance"]:
        meaning += " As in the SAWAR paper, the 0/1 columns of categories move in the same way."
    else:
        meaning += " Categories stay as recorded."
    return meaning + " An imputed value has no error of its own."
