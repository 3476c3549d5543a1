"""Every built-in model, defence, attack, fault, metric and study, by name.

This file holds only tables. A job's key covers the entries that the job uses, so a new line reruns nothing.
"""

from robustsurv.entries import AttackEntry, Entry, FaultEntry, Method, MetricEntry, ModelEntry

MODELS = {
    "exponential": ModelEntry("models.exponential:ExponentialNet", network=True),
    "cox": ModelEntry("models.cox:Cox", cost=0.8, own_defences=("omit",)),
    "dsm": ModelEntry("models.dsm:DeepSurvivalMachines", network=True, cost=2),
    "deep_cox": ModelEntry("models.deep_cox:DeepCox", network=True, cost=1.5),
    "dcm": ModelEntry("models.dcm:DeepCoxMixtures", network=True, cost=3),
    "logistic_hazard": ModelEntry("models.logistic_hazard:LogisticHazard", network=True),
    "deephit": ModelEntry("models.deephit:DeepHit", network=True, cost=1.5),
    "rsf": ModelEntry("models.forest:RandomSurvivalForest", cost=2),
    "boosting": ModelEntry("models.boosting:BoostedTrees", cost=0.5),
    "weibull": ModelEntry("models.weibull:WeibullNet", network=True),
    "additive": ModelEntry(
        "models.additive.estimator:AdditiveCox", own_defences=("separation",), impute="regression"
    ),
    "cox_clipped": ModelEntry("models.clipped_cox:ClippedCox", cost=0.8),
    "cox_split": ModelEntry("models.additive.split_cox:SplitCox", own_defences=("separation",)),
    "kaplan_meier": ModelEntry("models.kaplan_meier:KaplanMeier", cost=0.01),
}

# Networks that differ only in these options can train in one stack.
UNSHARED_OPTIONS = {"learning_rate", "weight_decay", "shrinkage", "robust_weight"}

# Models of visits over time. They take a long table, so they are no methods of the static benchmark.
SEQUENCE_MODELS = {
    "recurrent_cox": ModelEntry("models.recurrent:RecurrentCox", network=True),
    "recurrent_dsm": ModelEntry("models.recurrent:RecurrentSurvivalMachines", network=True),
}
ESTIMATORS = MODELS | SEQUENCE_MODELS

# Every kind that a model file may name. The others need a user's object, so `build` does not offer them.
SAVED_MODELS = ESTIMATORS | {
    "imported": Entry("importers.base:ImportedModel"),
    "pipeline": Entry("importers.pipelines.model:PipelineModel"),
    "equation": Entry("importers.equations.model:EquationModel"),
    "lifelines_cox": Entry("importers.lifelines_fitters.model:LifelinesCox"),
    "lifelines_aft": Entry("importers.lifelines_fitters.model:LifelinesAFT"),
    "torch": Entry("importers.networks.model:TorchModel"),
    "updated": Entry("models.updated:UpdatedModel"),
}

# Makes a model of a user's own estimator, module or function, for `build`.
PLUGIN_BUILDER = Entry("importers.plugins.objects:from_object")

DEFENCES = {
    "noise": Entry("training.defences.noise:noise", cost=2),
    "fgsm": Entry("training.defences.fgsm:fgsm", cost=4),
    "pgd": Entry("training.defences.pgd:pgd", cost=14),
    "sawar": Entry("training.defences.sawar:sawar", cost=14),
    "sawar_chord": Entry("training.defences.sawar_chord:sawar_chord", cost=18),
    "ibp": Entry("training.defences.ibp:ibp_training", cost=8),
    "mtl_ibp": Entry("training.defences.mtl_ibp:mtl_ibp", cost=12),
    "separation": Entry("training.defences.separation:separation", cost=14),
}

ATTACKS = {
    "fgsm": AttackEntry("attacks.fgsm:fgsm", kind="real", needs=("gradients",)),
    "max_hazard": AttackEntry("attacks.max_hazard:max_hazard", kind="other", needs=("bounds",), cost=2),
    "random": AttackEntry("attacks.random_errors:random_errors", kind="real"),
    "strongest": AttackEntry("attacks.strongest:strongest", kind="real", cost=5),
    "certified": AttackEntry("attacks.certified:certified", kind="certificate", needs=("bounds",), cost=2),
}

FAULTS = {
    "normal_noise": FaultEntry("faults.built_in:normal_noise", label="Normal noise", size=0.5),
    "site_bias": FaultEntry("faults.built_in:site_bias", label="A site's bias", size=0.5),
    "decimal_slips": FaultEntry(
        "faults.built_in:decimal_slips", label="Decimal slips", size=0.02, is_share=True
    ),
    "missing_values": FaultEntry(
        "faults.built_in:missing_values", label="Missing values", size=0.2, is_share=True
    ),
    "miscoded_categories": FaultEntry(
        "faults.built_in:miscoded_categories", label="Miscoded categories", size=0.1, is_share=True
    ),
    "second_reading": FaultEntry(
        "faults.built_in:second_reading", label="Second reading", size=1, is_share=True, needs_second=True
    ),
}

CHANGED_SIDE = "changed_side"
METRICS = {
    "concordance": MetricEntry("metrics.harrell:score", label="Concordance", higher_is_better=True),
    "ibs": MetricEntry("metrics.brier_score:score", label="Integrated Brier score", higher_is_better=False),
    "nll": MetricEntry("metrics.likelihood:score", label="Negative log-likelihood", higher_is_better=False),
    "uno": MetricEntry("metrics.uno:score", label="Uno's concordance", higher_is_better=True),
    "antolini": MetricEntry("metrics.antolini:score", label="Antolini's concordance", higher_is_better=True),
    "auc": MetricEntry("metrics.dynamic_auc:score", label="Time-dependent AUC", higher_is_better=True),
    "d_calibration": MetricEntry("metrics.calibration:score", label="D-calibration", higher_is_better=False),
    "tied_pairs": MetricEntry("metrics.ties:score", label="Share of tied pairs", higher_is_better=None),
    CHANGED_SIDE: MetricEntry("metrics.sides:score", label="Share who change side", higher_is_better=None),
}

# A study is a function ``(out: Path, options: Options) -> None`` beside a pydantic class `Options`.
STUDIES = {
    "support": Entry("studies.support:run", cost=60),
    "longitudinal": Entry("studies.longitudinal:run", cost=60),
    "effects": Entry("studies.effects:run", cost=10),
    "coverage": Entry("studies.coverage:run", cost=200),
    "counterfactuals": Entry("studies.counterfactuals:run", cost=20),
    "shift": Entry("studies.shift:run", cost=20),
    "phenotypes": Entry("studies.phenotypes:run", cost=40),
    "benefit": Entry("studies.benefit:run", cost=60),
    "tradeoff": Entry("studies.tradeoff:run", cost=200),
    "looseness": Entry("studies.looseness:run", cost=100),
}

# The benchmark's Cox models choose among these on each split's validation rows.
_PENALTIES = {"alpha": [0.1, 1, 3, 10, 30, 100, 300, 1000]}
# The four trials that the preset `tuned` gives every defence.
_TRIALS: tuple[dict[str, list[float]], ...] = (
    {},
    {"robust_weight": [0.9], "weight_decay": [0, 10]},
    {"robust_weight": [0.5], "weight_decay": [30]},
)

# Each defence is a method on the exponential network, and each other model is a method undefended.
METHODS = {
    "baseline": Method("exponential"),
    **{name: Method("exponential", name) for name in DEFENCES},
    **{name: Method(name) for name in MODELS if name != "exponential"},
    "sawar_tuned": Method("exponential", "sawar", grid=_TRIALS),
    "additive_separation": Method("additive", "separation"),
    "aalen_johansen": Method("kaplan_meier"),  # as it is called where causes compete
    "cox": Method("cox", options=_PENALTIES),
    "cox_clipped": Method("cox_clipped", options=_PENALTIES),
    "additive_clipped": Method("additive", options={"impute": "mean"}),
    "cox_categories": Method("cox", "omit", _PENALTIES),
    "cox_split": Method("cox_split", "separation"),
}
