"""A comparison as terminal text, or as Markdown for a pull request."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from robustsurv.benchmark.diff.causes import changed_code, changed_inputs, changed_libraries
from robustsurv.benchmark.diff.compare import Lost, RunComparison
from robustsurv.benchmark.diff.pairs import FEWEST_SEEDS, Collapse, ScoreChange
from robustsurv.benchmark.summary.headline import headline_eps
from robustsurv.benchmark.summary.results import Results, average_end
from robustsurv.benchmark.summary.scales import SMALLEST_RATIO
from robustsurv.benchmark.summary.threats import allowed_error
from robustsurv.pages.tables import MISSING, Table, escape_markdown, number
from robustsurv.wording import counted, listed, one_line, paragraph

_ROWS = 12
# A heading and what stands under it.
Section = tuple[str, list[Table | str]]


def render(comparison: RunComparison, markdown: bool = False, everything: bool = False) -> str:
    """Each table shows its first rows and counts the rest, unless `everything` is asked for."""
    escape = escape_markdown if markdown else one_line
    parts = []
    for place, (heading, items) in enumerate(_sections(comparison, everything)):
        heading = escape(heading)
        parts.append(
            f"{'###' if place else '##'} {heading}" if markdown else f"{heading}\n{'-' * len(heading)}"
        )
        for item in items:
            if isinstance(item, Table):
                parts.append(item.markdown() if markdown else item.text())
            else:
                parts.append(escape(item) if markdown else paragraph(escape(item)))
    return "\n\n".join(parts)


def conclusion(comparison: RunComparison) -> str:
    moves, figures = comparison.headline, counted(comparison.figures, "headline figure")
    worse, better = (sum(move.verdict == verdict for move in moves) for verdict in ("worse", "better"))
    if not comparison.figures:
        found = "The two runs share no headline figure."
    elif not moves:
        found = f"None of {figures} moved."
    elif all(math.isnan(move.p_holm) for move in moves):
        found = f"{len(moves)} of {figures} moved, and one seed on one dataset gives no measure of the noise."
    else:
        found = f"{len(moves)} of {figures} moved. Beyond the noise, {worse} got worse and {better} better."
    if changed := sum(move.verdict == "changed" for move in moves):
        other = "Under the other threat" if comparison.other_threat else "With the other list of eps"
        found += f" {other}, {changed} changed."
    if alone := sum(move.verdict == "worse" for move in comparison.by_dataset):
        found += f" On single datasets, {alone} got worse."
    if collapsed := sum(len(collapse.seeds) for collapse in comparison.collapses):
        found += f" {counted(collapsed, 'headline score')} collapsed."
    if comparison.lost:
        found += f" {counted(len(comparison.lost), 'headline score')} went missing."
    if comparison.other_threat:
        judged = "clean scores" + " and those under faults" * bool(comparison.new.results.faults)
        found = f"The threat differs, so only the {judged} can be judged. {found}"
    elif comparison.fell_with_other_eps:
        found += f" Scores of {listed(comparison.other_eps)} cannot be judged, since the lists of eps differ."
    if comparison.regressed:
        return f"Regression. {found}"
    if comparison.doubtful:
        found += ' The seeds are too few to rule out a fall where the tables say "cannot tell".'
    return f"{'Inconclusive' if comparison.inconclusive else 'No regression'}. {found}"


def _sections(comparison: RunComparison, everything: bool) -> Iterator[Section]:
    yield (
        f"From {comparison.old.name} to {comparison.new.name}",
        [conclusion(comparison), *_basis(comparison)],
    )
    yield "What changed", _causes(comparison, everything)
    if comparison.lost:
        yield "Headline scores that went missing", _lost(comparison.lost)
    if comparison.collapses:
        yield "Headline scores that collapsed", [_collapses(comparison.collapses, everything)]
    if comparison.headline:
        yield "Headline figures, as means over datasets", [_moves(comparison.headline, everything)]
    if comparison.averages:
        yield "The leaderboard's average over eps", [_moves(comparison.averages, everything)]
    if comparison.ranks:
        yield "Mean ranks, among the shared methods", [_moves(comparison.ranks, everything, ranks=True)]
    faulty = bool(comparison.old.results.faults and comparison.new.results.faults)
    for heading, moves in (
        ("Headline scores of single datasets", comparison.by_dataset),
        (f"Other attacks, {'faults, ' * faulty}eps and metrics", comparison.others),
    ):
        if moves:
            real = [move for move in moves if move.is_real]
            tested = not all(math.isnan(move.p_holm) for move in moves)
            count = f"{len(real)} of them beyond the noise" if tested else "with no measure of the noise"
            shown = moves if everything else real + [move for move in comparison.doubtful if move in moves]
            yield heading, [f"{len(moves)} moved, {count}.", *([_moves(shown, everything)] if shown else [])]


def _basis(comparison: RunComparison) -> Iterator[str]:
    """Whatever narrows or weakens the comparison."""
    old, new = comparison.old, comparison.new
    if comparison.other_threat:
        was, now = (allowed_error(side.results, headline_eps(side.results) or 1) for side in (old, new))
        both = f" In {old.name}, {was}. In {new.name}, {now}." if was != now else ""
        yield (
            f"The threats differ in {listed(comparison.other_threat)}.{both} So the attacked and certified "
            "scores answer different questions, and their moves say nothing about the models."
        )
    if comparison.other_eps:
        yield (
            f"The runs list different eps. The score of {listed(comparison.other_eps)} at one eps can depend "
            "on which other eps are listed, so it can move although the models are the same. Such moves are "
            "not judged. Give both runs the same eps to judge them."
        )
    if comparison.other_faults:
        yield (
            "The runs differ in their faults or in a fault's size, so the mean over faults is not compared. "
            "A fault is compared where both runs have it at the same size."
        )
    if comparison.averages is None and all(_was_averaged(side.results) for side in (old, new)):
        lacking = [side.name for side in (old, new) if not side.averages]
        why = f"the headline.csv of {listed(lacking)} lacks it" if lacking else "its attack or its eps differ"
        yield f"The leaderboard's average is not compared, since {why}."
    counts = len(old.results.seeds), len(new.results.seeds)
    if counts[0] != counts[1]:
        yield f"The runs have {counts[0]} and {counts[1]} seeds. Only the first {min(counts)} can be paired."
    if comparison.headline and min(counts) < FEWEST_SEEDS:
        yield f"With {counted(min(counts), 'seed')}, a fall can be shown but never ruled out. Use five."
    elif comparison.headline and min(counts) < 5:
        yield f"With {min(counts)} seeds, only large changes can be told from noise. Use five."
    for side, other in ((old, new), (new, old)):
        ours, theirs = side.results, other.results
        only = [
            name
            for key in ("datasets", "methods", "attacks", "faults", "metrics")
            for name in getattr(ours, key)
            if name not in getattr(theirs, key)
        ]
        if only:
            yield f"Only in {side.name}, so not compared: {', '.join(only)}."
        if unfinished := ours.provenance["unfinished"]:
            yield (
                f"{counted(len(unfinished), 'sweep')} of {side.name} failed, such as {unfinished[0]}. "
                "A method's means leave out the seeds for which either run lacks a score."
            )
        if ours.borrowed_methods:
            borrowed = listed(ours.borrowed_methods, 6)
            yield f"{side.name} took the scores of {borrowed} from {ours.borrowed_from}."
        if not side.whole:
            yield f"The metrics.parquet of {side.name} is not at hand, so its headline.csv stands in."


def _was_averaged(results: Results) -> bool:
    end = average_end(results.listed_eps, results.parameters["training"]["eps"])
    return bool(end and results.worst_case_attacks)


def _causes(comparison: RunComparison, everything: bool) -> list[Table | str]:
    records = comparison.old.results.provenance, comparison.new.results.provenance
    items: list[Table | str] = []
    if causes := changed_inputs(*records):
        items.append(Table(pd.DataFrame(causes), labels=4))
    brief, whole = (
        [*changed_libraries(*records, every), *changed_code(*records, every)] for every in (everything, True)
    )
    items += brief if brief == whole else [*brief, "--all names each of them."]
    return items or ["No parameter, library or code that bears on the scores."]


def _lost(lost: list[Lost]) -> list[Table | str]:
    by_reason: dict[str, list[Lost]] = {}
    for score in lost:
        by_reason.setdefault(score.reason, []).append(score)
    lines: list[Table | str] = []
    for reason, scores in by_reason.items():
        settings, metrics, methods, datasets, _ = (
            ", ".join(map(str, dict.fromkeys(names))) for names in zip(*scores, strict=True)
        )
        lines.append(
            f"{counted(len(scores), 'score')} of {methods} on {datasets} ({metrics}; {settings}): {reason}."
        )
    return lines


def _collapses(collapses: list[Collapse], everything: bool) -> Table:
    shown = collapses if everything else collapses[:_ROWS]
    rows = [
        (dataset, method, metric, str(setting), ", ".join(map(str, seeds)), *worst)
        for setting, metric, method, dataset, seeds, *worst in shown
    ]
    columns = ["dataset", "method", "metric", "setting", "seeds", "worst before", "worst after"]
    notes = [f"{rest} more. --all lists them."] if (rest := len(collapses) - len(shown)) else []
    return Table(pd.DataFrame(rows, columns=columns), notes=notes, labels=5)


def _moves(moves: list[ScoreChange], everything: bool, ranks: bool = False) -> Table:
    shown = moves if everything else moves[:_ROWS]
    rows = [
        {
            **({"dataset": move.dataset} if move.dataset else {}),
            "method": move.method,
            "metric": move.metric,
            "setting": str(move.setting),
            **(_rank_figures(move) if ranks else _score_figures(move)),
            "p (Holm)": MISSING if math.isnan(move.p_holm) else f"{move.p_holm:.2g}",
            "verdict": move.verdict,
        }
        for move in shown
    ]
    rest = moves[len(shown) :]
    real = sum(move.is_real for move in rest)
    notes = [f"{len(rest)} more, {real} of them beyond the noise. --all lists them."] if rest else []
    return Table(pd.DataFrame(rows), notes=notes, labels=4 if moves[0].dataset else 3)


def _rank_figures(move: ScoreChange) -> dict[str, str]:
    return {"old": f"{move.old:.2f}", "new": f"{move.new:.2f}", "change": f"{move.new - move.old:+.2f}"}


def _score_figures(move: ScoreChange) -> dict[str, str]:
    """The change and its interval, as far as the metric's range lets the old figure move."""
    scale = move.scale
    figure = number if scale.known else "{:.5g}".format
    if math.isinf(move.old) or math.isinf(move.new):
        return {"old": figure(move.old), "new": figure(move.new), "change": MISSING, "95% interval": MISSING}
    reached = scale.expanded(scale.compressed(move.old) + np.array(move.interval))
    low, high = np.clip(reached, *scale.limits([move.old, move.new])).tolist()

    def amount(new: float) -> str:
        if not scale.known:
            return f"{new - move.old:+.3g}"
        if scale.share or min(move.old, move.new) <= SMALLEST_RATIO:
            return f"{new - move.old:+.3f}" if abs(new - move.old) < 1000 else f"{new - move.old:+.1e}"
        return f"{new / move.old - 1:+.1%}" if abs(new) < 7 * move.old else f"x{new / move.old:.2g}"

    return {
        "old": figure(move.old),
        "new": figure(move.new),
        "change": amount(move.new),
        "95% interval": MISSING if math.isnan(low) else f"{amount(low)} to {amount(high)}",
    }
