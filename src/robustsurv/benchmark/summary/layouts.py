"""The SAWAR paper's tables, laid out for any set of methods, attacks and metrics."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.ranks import ScoreBlock, complete_block
from robustsurv.benchmark.summary.results import Results, Setting, eps_text
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.pages.tables import Table
from robustsurv.wording import counted

DIRECTIONS = {True: "higher is better", False: "lower is better", None: "not ranked"}
CHANGE = ("baseline", "sawar")


def rank_table(results: Results, attack: str, radii: Sequence[float] | None = None) -> Table:
    """As the paper's Tables II and III: a row per metric and eps, a column per method."""
    blocks = [
        complete_block(results, Setting(attack, eps), metric)
        for metric in results.ranked_metrics
        for eps in (results.eps if radii is None else radii)
    ]
    rows = []
    for block in blocks:
        ranks = block.mean_ranks
        figures = [ranks.get(method, np.nan) for method in results.methods]
        rows.append([block.metric, eps_text(block.setting.eps), len(block.datasets), *figures])
    return Table(
        pd.DataFrame(rows, columns=["metric", "eps", "datasets", *results.methods]),
        f"Mean rank under {attack} (1 is best).",
        left_out(blocks),
        labels=3,
        style="{:.2f}".format,
    )


def score_table(results: Results, attack: str, metric: str) -> Table:
    """As the paper's Tables IV to VI: a row per dataset and method, a column per eps."""
    settings = [Setting(attack, eps) for eps in results.eps]
    index = pd.MultiIndex.from_product([results.datasets, results.methods], names=["dataset", "method"])
    means = {eps_text(setting.eps): results.values(setting, metric).mean(-1).ravel() for setting in settings}
    frame = pd.DataFrame(means, index=index)
    notes = dict.fromkeys(
        note
        for setting in settings
        for note in results.notes(setting, metric)[np.isnan(results.values(setting, metric))]
    )
    label = results.stored_label(metric) + (", summed over the scored rows," * scale_of(metric).summed)
    return Table(
        frame.reset_index(),
        f"{label} under {attack} at each eps, as the mean of "
        f"{counted(len(results.seeds), 'seed')} ({DIRECTIONS[results.higher_is_better(metric)]}).",
        [f"Missing: {note}" for note in notes],
        labels=2,
    )


def change_table(results: Results) -> Table:
    """From `baseline` to `sawar`, which must both be in the run."""
    blocks = [
        complete_block(results, Setting(attack, eps), metric, CHANGE)
        for attack in results.attacks
        for metric in results.ranked_metrics
        for eps in results.eps
    ]
    rows = [(b.setting.attack, b.metric, eps_text(b.setting.eps), *_change(b)) for b in blocks]
    columns = ["attack", "metric", "eps", "datasets", "percent", "mean_difference", "median_difference"]
    caption = (
        "Change from baseline to sawar. As in the SAWAR paper, percent is the mean over datasets of each "
        "one's percentage change; it is undefined where a baseline score is 0 or infinite. A percentage of "
        "NLL can depend on the unit of time, so read its differences, which are per row."
    )
    return Table(pd.DataFrame(rows, columns=columns), caption, left_out(blocks), labels=3)


def left_out(blocks: Iterable[ScoreBlock]) -> list[str]:
    """Each distinct note once, with where it holds unless that is everywhere."""
    blocks = list(blocks)
    places: dict[str, list[ScoreBlock]] = {}
    for block in blocks:
        if block.note:
            places.setdefault(block.note, []).append(block)
    return [_where(noted, blocks) + note for note, noted in places.items()]


def _where(noted: list[ScoreBlock], blocks: list[ScoreBlock]) -> str:
    """Names the values of each key on which `noted` is narrower than `blocks`."""

    def keys(block: ScoreBlock) -> tuple[str, str, str]:
        attack, eps = block.setting
        return block.metric, attack, eps_text(eps)

    parts = []
    axes = zip(zip(*map(keys, noted), strict=True), zip(*map(keys, blocks), strict=True), strict=True)
    for lead, (some, every) in zip(("", "", "eps "), axes, strict=True):
        if set(some) != set(every):
            above_zero = lead and set(every) - set(some) == {"0"}
            parts.append(lead + ("above 0" if above_zero else ", ".join(dict.fromkeys(some))))
    return f"For {'; '.join(parts)}: " if parts else ""


def _change(block: ScoreBlock) -> tuple[int, float, float, float]:
    if len(block.methods) < 2 or not block.datasets:
        return 0, np.nan, np.nan, np.nan
    before, after = block.values.mean(axis=-1).T
    with np.errstate(all="ignore"):  # zeros and infinities leave a figure undefined
        gap = after - before
        percent = np.where(before == 0, np.nan, 100 * gap / np.abs(before))
        return len(gap), percent.mean(), gap.mean(), float(np.median(gap))
