"""The leaderboard of one metric: which scores it shows, and in which order it lists the methods."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import pandas as pd

from robustsurv.benchmark.summary.headline import headline_eps, ordering_settings, recorded_eps
from robustsurv.benchmark.summary.layouts import left_out
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.ranks import complete_block, rank_rows, tied
from robustsurv.benchmark.summary.results import CLEAN, Results, Setting, average_caveats
from robustsurv.wording import listed

WITHOUT_INPUTS = ("kaplan_meier", "aalen_johansen")


@dataclass(frozen=True, eq=False)
class Standings:
    """Every method of a run, from best to worst.

    Attributes:
        leading: The setting that orders them. It is the first of `columns`.
        columns: By setting, the frame that `leaderboard` gives, with the methods in order as its index.
        notes: What falls short of the rule, and what was left out.
    """

    results: Results
    metric: str
    leading: Setting
    columns: dict[Setting, pd.DataFrame]
    notes: list[str]

    @property
    def methods(self) -> list[str]:
        return list(self.columns[self.leading].index)

    @cached_property
    def cells(self) -> dict[Setting, dict[str, dict[str, Any]]]:
        """`columns` by setting and method."""
        return {setting: column.to_dict("index") for setting, column in self.columns.items()}

    def mean(self, setting: Setting, method: str) -> float:
        return float(self.cells[setting][method]["mean"])

    def best(self, setting: Setting, among: Iterable[str] | None = None) -> list[str]:
        """Those that share the best mean. Nobody, if the metric has no better direction."""
        means = {name: self.mean(setting, name) for name in (self.methods if among is None else among)}
        means = {name: mean for name, mean in means.items() if not math.isnan(mean)}
        higher = self.results.higher_is_better(self.metric)
        if higher is None or not means:
            return []
        scores = list(means.values())
        return list(compress(means, tied(scores, max(scores) if higher else min(scores))))

    @cached_property
    def standing_out(self) -> dict[Setting, list[str]]:
        """Each column's `best`, unless all tie."""
        best = {setting: self.best(setting) for setting in self.columns}
        return {s: names if len(names) < self.columns[s]["mean"].count() else [] for s, names in best.items()}


def standings(
    results: Results, metric: str, leading: Setting | None = None, every_attack: bool = False
) -> Standings:
    """Sorted by `leading`, which is by default the `leading_setting`.

    It also shows the clean score, and the headline attacks and `random` at eps 0.1 and at the training eps.
    With `every_attack`, the others follow at the training eps.
    """
    leading = leading or leading_setting(results, metric)
    settings = _shown(results, leading, every_attack)
    columns = {setting: leaderboard(results, setting, metric).set_index("method") for setting in settings}
    means = pd.DataFrame({str(setting): column["mean"] for setting, column in columns.items()})
    means = means.loc[results.methods] * (-1 if results.higher_is_better(metric) else 1)
    lacking = means.index[means[str(leading)].isna()]
    # Those without the leading score follow, by an attack that they can take, or else by their clean score.
    spares = [Setting(attack, headline_eps(results)) for attack in results.worst_case_attacks] + [
        Setting(CLEAN, 0.0)
    ]
    spare = next((str(s) for s in spares if s in columns and means.loc[lacking, str(s)].notna().any()), None)
    scored = means[str(leading)].dropna()
    order = list(pd.Series(rank_rows(scored.to_numpy()), scored.index).sort_values(kind="stable").index)
    order += list(means.loc[lacking, spare].sort_values(kind="stable").index if spare else lacking)

    notes = average_caveats(results.eps, results.parameters["training"]["eps"]) if leading.eps else []
    if len(scored) and len(lacking):
        by = f", in order of {spare}" if spare and len(lacking) > 1 else ""
        notes.append(f"Listed last, with no {leading}{by}: {listed(order[len(scored) :])}.")
    if flat := [method for method in constant_methods(results) if method not in WITHOUT_INPUTS]:
        notes.append(
            f"Like a model that ignores the inputs, with concordance 0.5 throughout: {listed(flat)}."
        )
    notes += left_out(complete_block(results, setting, metric) for setting in settings)
    return Standings(results, metric, leading, {s: c.loc[order] for s, c in columns.items()}, notes)


def constant_methods(results: Results) -> list[str]:
    """Those whose every concordance is 0.5, such as `cox_categories` if the threat moves every column."""
    scores = results.scores[results.scores["metric"] == "concordance"].dropna(subset="value")
    flat = (scores["value"] == 0.5).groupby(scores["method"]).all()
    return [method for method in results.methods if flat.get(method, False)]


def leading_setting(results: Results, metric: str) -> Setting:
    """The first of the `ordering_settings` under which some method has this metric."""
    settings = ordering_settings(results)
    return next((s for s in settings if complete_block(results, s, metric).datasets), settings[0])


def score_words(results: Results, setting: Setting, label: str = "score") -> str:
    """Such as ``certified score averaged over eps from 0 to 0.5``."""
    attack = setting.averaged or setting.attack
    if setting.eps == 0 or attack == "certified":
        words = f"{attack} {label}"
    else:
        words = (
            f"{label} under {'random errors' if attack == results.typical_attack else f'the {attack} attack'}"
        )
    if setting.averaged:
        return f"{words} averaged over eps from {results.eps[0]:g} to {setting.eps:g}"
    return f"{words} at eps {setting.eps:g}" if setting.eps else words


def order_sentence(table: Standings) -> str:
    results, leading = table.results, table.leading
    sentence = f"Sorted by the {score_words(results, leading)}"
    if leading.eps and (leading.averaged or leading.attack) != "certified":
        sentence += ", since no method has a certificate here"
    return f"{sentence}."


def _shown(results: Results, leading: Setting, every_attack: bool) -> Sequence[Setting]:
    radii = recorded_eps(results)
    first = [leading.averaged or leading.attack] if leading.eps else []
    attacks = [*first, *results.headline_attacks, *filter(None, [results.typical_attack])]
    settings = [leading, *[Setting(CLEAN, 0.0)] * (0 in results.eps)]
    settings += [Setting(attack, eps) for attack in attacks for eps in radii]
    if every_attack and radii:
        settings += [Setting(attack, headline_eps(results)) for attack in results.attacks]
    return list(dict.fromkeys(settings))
