"""The rule that chooses a candidate, and the scores of following it.

No model is recommended until there is `LinkEvidence` that the inputs say something about the outcome.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.stats import permutation_test

from robustsurv.assessment.cross_validation import RowScores
from robustsurv.assessment.folds import Folds, LeftOut
from robustsurv.data.splits import Cohort
from robustsurv.errors import UndefinedError
from robustsurv.outcomes import Array
from robustsurv.survival.pairs import WeightedPairs
from robustsurv.survival.risk_sets import RiskSets
from robustsurv.survival.variance import mean_and_error

LEVEL = 0.01
# Not two: several methods are tried.
STANDARD_ERRORS = 3
_PERMUTATIONS = 1999
# The step of the rule that left one candidate; or why none was left.
Decider = Literal["accuracy", "robustness", "simplicity", "no_link", "no_gain", "unsupported", "formula"]


@dataclass(frozen=True)
class LinkEvidence:
    """What the rows of a choice show.

    Attributes:
        p_value: Of `association`. With a competing event it is twice the lesser of two (Bonferroni).
        events: The patients with an event.
    """

    p_value: float
    events: int

    @classmethod
    def of(cls, cohort: Cohort, x: Array) -> Self:
        """`x` holds the cohort's encoded rows."""
        outcomes = cohort.outcomes
        # An input that bears on the competing event alone changes the incidence too.
        kinds = [outcomes.event, outcomes.competes] if outcomes.competes.any() else [outcomes.event]
        least = min(association(x, outcomes.time, each, cohort.patient) for each in kinds)
        p_value = min(len(kinds) * least, 1.0)
        return cls(p_value, len(set(cohort.patient[outcomes.event])))

    @property
    def is_linked(self) -> bool:
        return self.p_value <= LEVEL

    def supports(self, concordance: float) -> bool:
        """Whether a method with this cross-validated concordance has something to go on.

        A method can prove itself where `association` sees nothing, as when only an interaction matters.
        By chance, the concordance of n uncensored patients has a variance of about ``1 / (9 n)``. That is
        doubled here, since each of two folds helps to fit the model that scores the other.
        """
        return self.is_linked or bool(concordance > 0.5 + STANDARD_ERRORS * np.sqrt(2 / (9 * self.events)))


def association(x: Array, time: Array, event: Array, patient: Array) -> float:
    """The p-value of a permutation test that no column of `x` is related to the outcome.

    Each column's ranks are correlated with the log-rank scores, over patients. The statistic is the sum of
    the correlations' fourth powers, which one strong column can raise as well as many weak ones.
    """
    sets = RiskSets(time)
    scores = (
        pd.Series(event - sets.held_in(sets.ending(event) / sets.at_risk())).groupby(patient).sum().to_numpy()
    )
    ranks = pd.DataFrame(x).groupby(patient).mean().round(10).rank()
    standard = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()
    if len(scores) > _PERMUTATIONS:
        return _by_rotation(scores, standard)
    test = permutation_test(
        (scores,),
        lambda shuffled, axis: np.square(np.square(shuffled @ standard)).sum(axis),
        permutation_type="pairings",
        vectorized=True,
        n_resamples=_PERMUTATIONS,
        batch=100,
        alternative="greater",
        random_state=0,
    )
    return float(test.pvalue)


def _by_rotation(scores: Array, standard: Array) -> float:
    """The same test, whose permutations are the rotations of the patients in one random order.

    They form a group, so the test stays exact. One Fourier transform gives a column's correlation under all.
    """
    order = np.random.default_rng(0).permutation(len(scores))
    spectrum = np.fft.rfft(scores[order]).conj()
    correlations = (np.fft.irfft(np.fft.rfft(column[order]) * spectrum, len(order)) for column in standard.T)
    statistics = sum((np.square(np.square(each)) for each in correlations), np.zeros(len(order)))
    return float(np.mean(statistics >= statistics[0] * (1 - 1e-9)))  # a tie may differ by rounding


@dataclass(frozen=True)
class Choice:
    """What one set of rows decides.

    Attributes:
        table: A row for each candidate that has scores, simplest first. `Assessed` describes the columns.
        most_accurate: Among the candidates that take part. None if none beats ignoring the inputs.
        most_robust: Among those that tie with it. None if none of them has a certificate.
        tied: The candidates that tie in accuracy, `method` and `most_accurate` included.
    """

    method: str
    decided_by: Decider
    most_accurate: str | None
    most_robust: str | None
    tied: list[str]
    association_p_value: float
    table: pd.DataFrame

    @property
    def beats_ignoring_inputs(self) -> bool:
        return self.most_accurate is not None


def choose_all(
    folds: Folds,
    scores: Mapping[str, RowScores],
    methods: Sequence[str],
    reference: str,
    challengers: Collection[str] = (),
) -> list[Choice]:
    """What `choose` gives for each of `Folds.choices`. The last is saved, so the folds must support it.

    A fold's own choice takes no such step, which would let its outcomes bear on its predictions.
    """
    *inner, saved = (choose(folds, each, scores, methods, reference, challengers) for each in folds.choices)
    if not folds.nested:  # the user specified the one method, which is only judged
        table = saved.table.replace({"verdict": {"chosen": "specified"}})
        return [replace(saved, decided_by="formula", table=table)]
    unsupported = _unsupported(inner, methods)
    if saved.beats_ignoring_inputs and saved.method in unsupported:
        saved = choose(folds, (), scores, methods, reference, challengers, unsupported)
    return [*inner, saved]


def _unsupported(inner: Sequence[Choice], methods: Sequence[str]) -> list[str]:
    """Most folds chose something simpler than these; or none chose them, and some chose a simpler model."""
    votes = [methods.index(each.method) for each in inner if each.beats_ignoring_inputs]
    return [
        name
        for place, name in enumerate(methods)
        if 2 * sum(vote >= place for vote in votes) <= len(inner)
        or (place not in votes and min(votes) < place)
    ]


def choose(
    folds: Folds,
    left_out: LeftOut,
    scores: Mapping[str, RowScores],
    methods: Sequence[str],
    reference: str,
    challengers: Collection[str] = (),
    unsupported: Collection[str] = (),
) -> Choice:
    """By the rows outside the folds `left_out`, and by nothing else.

    A candidate takes part if the evidence supports it, and its integrated Brier score is below that of the
    `reference`, which ignores the inputs. Those within one paired standard error of the lowest score tie.
    The same is then asked of their certified scores, if there are any, and the first of the rest in `methods`
    wins. The Brier score judges probabilities, so unlike concordance a badly calibrated model cannot win it.

    One of the `challengers` is set aside if it only ties with the most accurate of the other candidates.
    The `unsupported` take no part.
    """
    rows, at = folds.without(left_out), folds.choices.index(left_out)
    listed = [name for name in methods if name in scores and not scores[name].note]
    if not listed:
        why = next((each.note for each in scores.values() if each.note), "none could be fitted.")
        raise UndefinedError(f"no method gives survival probabilities: {why} Add one that does, such as cox.")
    names, patient = list(dict.fromkeys([reference, *listed])), folds.cohort.patient[rows]
    clean, certified, risk = (
        pd.DataFrame({name: getattr(scores[name], field)[at, rows] for name in names})
        for field in ("clean", "certified", "risk")
    )
    table = pd.concat(
        [
            _means(clean, patient, "clean_ibs"),
            _means(clean.rsub(clean[reference], axis=0), patient, "gain"),
            _means(certified, patient, "certified_ibs"),
        ],
        axis=1,
    ).assign(clean_concordance=_concordance(folds, rows, risk))
    own = folds.cohort[rows]
    evidence = LinkEvidence.of(own, folds.preprocessor(left_out).transform(own.frame))
    flat = _ignores_inputs(risk, folds.fold[rows])
    table["verdict"] = np.select(
        [
            flat,
            ~table["clean_concordance"].map(evidence.supports),
            table["gain"] <= 0,
            table.index.isin(unsupported),
        ],
        ["ignores_inputs", "no_link", "no_gain", "unsupported"],
        "less_accurate",
    )
    useful = list(table.index[table["verdict"] == "less_accurate"])
    lead = _ties(clean, [name for name in useful if name not in challengers], patient, "gap")[2]
    aside = [n for n in useful if n in challengers and abs(lead.at[n, "gap"]) <= lead.at[n, "gap_se"]]
    table.loc[aside, "verdict"], useful = "set_aside", [name for name in useful if name not in aside]
    best, tied, table[["behind", "behind_se"]] = _ties(clean, useful, patient, "behind")
    steadiest, steady, gaps = _ties(certified, tied, patient, "certified_behind")
    table[list(gaps)], steady = gaps, steady or tied
    table.loc[tied, "verdict"], table.loc[steady, "verdict"] = "less_robust", "less_simple"
    decider: Decider
    if steady:
        method = steady[0]
        decider = "accuracy" if len(tied) == 1 else "robustness" if len(steady) == 1 else "simplicity"
        table.loc[method, "verdict"] = "chosen"
    else:
        method = next((name for name in listed if flat[name]), listed[0])
        linked = evidence.is_linked or (table["verdict"] == "no_gain").any()
        decider = "unsupported" if unsupported else "no_gain" if linked else "no_link"
    return Choice(method, decider, best, steadiest, tied, evidence.p_value, table.rename_axis("method"))


def nested_scores(
    folds: Folds, scores: Mapping[str, RowScores], winners: Sequence[str], reference: str
) -> dict[str, float]:
    """Of the whole procedure: each fold is predicted by its own winner, which the other folds chose."""

    def of_winners(field: str) -> Array:
        by_winner = np.array([getattr(scores[name], field)[-1] for name in winners])
        return by_winner[folds.fold, np.arange(len(folds.fold))]

    clean, ignoring = of_winners("clean"), scores[reference].clean[-1]
    losses = {"clean_ibs": clean, "gain": ignoring - clean, "certified_ibs": of_winners("certified")}
    found = _means(pd.DataFrame(losses), folds.cohort.patient, "mean")
    risk = pd.DataFrame({"risk": of_winners("risk")})
    return {
        **found["mean"],
        **found["mean_se"].add_suffix("_se"),
        "ignoring_inputs_ibs": float(ignoring.mean()),
        "clean_concordance": _concordance(folds, folds.without(()), risk)["risk"],
    }


def _ignores_inputs(risk: pd.DataFrame, fold: Array) -> pd.Series:
    """A defence can leave a constant too, as `omit` does if the error can move every column.

    A fold that no candidate tells apart shows nothing: it may just lack the few carriers of a rare marker.
    """
    varies = risk.groupby(fold).nunique() > 1
    return ~(varies[varies.any(axis=1)].all() & varies.any())


def _ties(
    losses: pd.DataFrame, among: Sequence[str], patient: Array, label: str
) -> tuple[str | None, list[str], pd.DataFrame]:
    """The lowest of `among`, those of them within a standard error of it, and every column's gap to it."""
    means = losses[list(among)].mean(skipna=False).dropna()
    if means.empty:
        return None, [], _means(losses * np.nan, patient, label)
    best = str(means.idxmin())
    gaps = _means(losses.sub(losses[best], axis=0), patient, label)
    return best, [name for name in among if gaps.at[name, label] <= gaps.at[name, f"{label}_se"]], gaps


def _means(values: pd.DataFrame, patient: Array, label: str) -> pd.DataFrame:
    """Each column's mean over rows, and its standard error over patients."""
    mean, error = mean_and_error(values.to_numpy(), patient)
    return pd.DataFrame({label: mean, f"{label}_se": error}, values.columns)


def _concordance(folds: Folds, rows: Array, risk: pd.DataFrame) -> pd.Series:
    """Harrell's, over the pairs within a fold. Two folds' risks come from two models, on two scales."""
    try:
        pairs = WeightedPairs(folds.cohort.outcomes[rows], fold=folds.fold[rows])
    except UndefinedError:  # no fold has a comparable pair
        return pd.Series(np.nan, risk.columns)
    return pd.Series({name: pairs.concordance(risk[name].to_numpy()) for name in risk})
