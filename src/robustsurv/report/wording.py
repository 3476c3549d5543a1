"""Plain words for the things that the page names."""

import hashlib
import math
import re

from robustsurv.benchmark.summary.results import ALL_FAULTS, Results, Setting, eps_text
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.pages.tables import MISSING, number, signed
from robustsurv.report.run import ReportedRun

ATTACKS = {
    "clean": "The inputs as they were recorded.",
    "strongest": "The worst score that a search reached with real inputs inside the allowed error. "
    "The true worst case is at least this bad.",
    "certified": "A proven limit: no inputs inside the allowed error can give a worse score. "
    "The true worst case is no worse than this, and can be much better.",
    "random": "The mean score under random errors, spread evenly over the allowed error. "
    "It is the typical case, and says nothing about the worst.",
    "fgsm": "One step along the gradient of the loss. The inputs are real, but it can miss far worse ones.",
    "max_hazard": "Every patient's hazard at its upper bound, which the SAWAR paper calls the worst case. "
    "No real input need reach it, and it is no worst case for a ranking: raising everyone keeps the order. "
    "The hazard of any competing event is put at its lower bound.",
}
FAULTS = {
    "normal_noise": "Each number gets normal noise of {size:g} standard deviations.",
    "site_bias": "Each number is read too high or too low in all patients, by {size:g} standard deviations.",
    "decimal_slips": "{percent:g}% of the numbers are ten times too large or too small.",
    "missing_values": "{percent:g}% of all values are missing, completely at random.",
    "miscoded_categories": "{percent:g}% of the categories are drawn again, by the levels' shares.",
    "second_reading": "{percent:g}% of the patients have a real second reading in place of the first.",
}
METRICS = {
    "concordance": "The share of comparable pairs of patients whose risks are in the right order. "
    "0.5 is a coin toss.",
    "ibs": "The squared error of the predicted probabilities, averaged over time.",
    "nll": "How unlikely the outcomes are under the model, as a mean over the scored rows.",
}
METHODS = {
    "baseline": "The exponential network, trained without a defence.",
    "noise": "The exponential network, trained on inputs with random noise.",
    "fgsm": "The exponential network, trained against a one-step attack.",
    "pgd": "The exponential network, trained against a many-step attack.",
    "sawar": "The exponential network, trained on a CROWN-IBP bound of its worst loss.",
    "sawar_tuned": "As sawar, with the best of four trials of its options, chosen on the validation rows.",
    "sawar_chord": "As sawar, with the looser likelihood bound that its authors' code takes.",
    "ibp": "The exponential network, trained on an interval bound of its worst loss.",
    "mtl_ibp": "The exponential network, trained on a blend of an attack and an interval bound.",
    "separation": "The exponential network, trained to keep the risk ranges of comparable patients apart.",
    "cox": "Cox's linear proportional hazards model.",
    "cox_clipped": "Cox's model on numbers that are clipped to their 1st and 99th percentiles.",
    "additive": "Cox's model with a smooth curve for each number.",
    "additive_clipped": "The additive model on clipped numbers, with the mean for a missing one.",
    "additive_separation": "The additive model in flat steps, chosen so that errors hardly reorder patients.",
    "cox_categories": "Cox's model on those inputs alone that the allowed error cannot move.",
    "cox_split": "Cox's model on one number split in two, beside the categories that errors cannot change.",
    "deep_cox": "Cox's model with a network as its risk score.",
    "dsm": "Deep Survival Machines: a mixture of parametric curves.",
    "dcm": "Deep Cox Mixtures: a mixture of Cox models.",
    "logistic_hazard": "A network that gives the hazard in each interval of time.",
    "deephit": "DeepHit: a network that shares out the event's probability over intervals of time.",
    "rsf": "A random survival forest.",
    "boosting": "Gradient-boosted trees on Cox's partial likelihood.",
    "weibull": "A Weibull network with one shared shape.",
    "kaplan_meier": "One curve for everyone. It ignores the inputs, so no error can move it.",
    "aalen_johansen": "One incidence for everyone. It ignores the inputs, so no error can move it.",
}
_UNDESCRIBED = "Defined by the parameters at the end of this page."


def curve_name(run: ReportedRun, dataset: str | None = None) -> str:
    """What the curves of one dataset, or of all, show."""
    return _by_kind(run, dataset, "survival", "incidence")


def observed_name(run: ReportedRun, dataset: str | None = None) -> str:
    return _by_kind(run, dataset, "Kaplan-Meier", "Aalen-Johansen")


def _by_kind(run: ReportedRun, dataset: str | None, *names: str) -> str:
    kinds = {run.competes(each) for each in (run.datasets if dataset is None else [dataset])}
    return " or ".join(names[kind] for kind in sorted(kinds))


def method_meaning(run: ReportedRun, method: str) -> str:
    built_in = METHODS.get(method) if run.as_built_in(method) else None
    return run.plugins("methods").get(method) or built_in or _UNDESCRIBED


def attack_meaning(run: ReportedRun, attack: str) -> str:
    return run.plugins("attacks").get(attack, ATTACKS.get(attack)) or _UNDESCRIBED


def fault_meaning(run: ReportedRun, fault: str, size: float) -> str:
    if fault in FAULTS and fault not in run.plugins("faults"):
        return FAULTS[fault].format(size=size, percent=100 * size)
    return f"{run.plugins('faults').get(fault) or _UNDESCRIBED} Its size is {size:g}."


def score_text(value: float) -> str:
    return MISSING if math.isnan(value) else number(value).replace("inf", "∞")


def gap_text(gap: float) -> str:
    return signed(gap).replace("inf", "∞")


def metric_meaning(run: ReportedRun, metric: str) -> str:
    """Empty for a metric that its label has to explain."""
    return run.plugins("metrics").get(metric, METRICS.get(metric, ""))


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


def setting_title(results: Results, setting: Setting) -> str:
    if setting.attack == ALL_FAULTS:
        return str(setting)
    start = f"{results.listed_eps[0]:g} to " if setting.averaged else ""
    return f"{setting.attack}, eps {start}{setting.eps:g}" if setting.eps else "clean"


def setting_stem(setting: Setting) -> str:
    """Such as ``certified_average`` or ``certified_0.5``."""
    if setting.attack == ALL_FAULTS:
        return "all_faults"
    attack = file_stem(setting.averaged or setting.attack)
    if setting.averaged:
        return f"{attack}_average"
    return f"{attack}_{eps_text(setting.eps)}" if setting.eps else attack


def file_stem(name: str) -> str:
    """A name as one harmless part of a path. One that had to change gets a hash, so no two collide."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60] or "_"
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
