"""Scores without a value: those of an attack that does not apply to a model, and true gaps."""

import pandas as pd

from robustsurv.benchmark.summary.results import Results
from robustsurv.wording import listed

# The note that a sweep writes for them, in this release and in earlier ones.
_INAPPLICABLE = r" needs (.+), which this model does not have\.$"
_NAMED = 4


def lacking_ability(scores: pd.DataFrame) -> pd.Series:
    """For each score, what the attack needs and the model lacks, such as ``gradients``; or else NaN."""
    return scores["note"].astype(str).str.extract(_INAPPLICABLE, expand=False)


def missing_counts(results: Results) -> dict[str, int]:
    """For metrics.json. Together they count every score without a value."""
    inapplicable = lacking_ability(results.scores[results.scores["value"].isna()]).notna()
    return {"missing_scores": int((~inapplicable).sum()), "inapplicable_scores": int(inapplicable.sum())}


def missing_sentences(results: Results) -> list[str]:
    """How many scores are missing that should be there. Empty if none is."""
    empty = results.scores[results.scores["value"].isna()]
    missing = empty[lacking_ability(empty).isna()]
    if missing.empty:
        return []
    methods, attacks = (listed(missing[key].unique(), _NAMED) for key in ("method", "attack"))
    count = f"{len(missing)} of {len(results.scores)} scores are missing"
    return [f"{count}, of {methods} under {attacks}. metrics.parquet says why."]


def inapplicable_sentences(results: Results) -> list[str]:
    """One for each attack that some method cannot take."""
    empty = results.scores[results.scores["value"].isna()]
    return [
        f"The {attack} attack needs {ability}, so it does not apply to {listed(cells['method'].unique())}."
        for (attack, ability), cells in empty.groupby([empty["attack"], lacking_ability(empty)], sort=False)
    ]
