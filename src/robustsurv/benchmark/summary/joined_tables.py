"""How the methods that a run measured stand among those whose scores it took from another."""

import math
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path

import pandas as pd

from robustsurv.benchmark.summary.board_tables import HERE, p_text
from robustsurv.benchmark.summary.headline import fault_means, headline_metrics
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.ranks import ScoreBlock, complete_block, rank_rows
from robustsurv.benchmark.summary.results import CLEAN, Results, Setting, eps_text
from robustsurv.benchmark.summary.significance import PairedComparison, holm
from robustsurv.benchmark.summary.standings import Standings, leading_setting, score_words, standings
from robustsurv.pages.tables import MISSING, Table, markdown_paragraph, number, signed, write_csv
from robustsurv.wording import WIDTH, counted, listed

_COLUMNS = ["attack", "eps", "metric", "method", "mean", "place", "mean_rank", "other", "other_mean"]
_COLUMNS += ["other_measured_here", *PairedComparison._fields, "p_holm", "note"]
_READING = (
    "Wins, ties and losses count {unit}s. A gap is the method's score minus the other's, with its 95% t "
    "interval over {unit}s. p is from {test}, and Holm's correction runs over one table. Both need three "
    "{unit}s."
)
_TESTS = {"dataset": "Wilcoxon's signed-rank test", "seed": "a t test, corrected for overlapping splits"}


def write_joined(results: Results, folder: Path) -> str:
    """joined.csv and joined.md. Gives the part of summary.md, which shows only the first metric."""
    blocks, headline = _blocks(results), headline_metrics(results)
    board = standings(results, headline[0])
    rows = {
        (at, method): _rows(board, block, method)
        for (at, block), method in product(enumerate(blocks), results.measured)
    }
    write_csv(pd.DataFrame(chain(*rows.values()), columns=_COLUMNS), folder / "joined.csv")

    def text(metrics: list[str], level: str) -> str:
        found = [
            (block, pd.DataFrame(rows[at, method], columns=_COLUMNS))
            for method, (at, block) in product(results.measured, enumerate(blocks))
            if block.metric in metrics and len(results.methods) > 1
        ]
        return _text(board, found, level)

    (folder / "joined.md").write_text(text(headline, "#"), encoding="utf-8")
    return text(headline[:1], "##")


def origin_sentences(results: Results) -> Iterator[str]:
    """Which scores were measured here, and what limits their comparison with the others."""
    borrowed, first = results.provenance["borrowed"], headline_metrics(results)[0]
    others = f"The scores of {counted(len(results.borrowed_methods), 'other method')} are from"
    yield f"Measured here: {listed(results.measured)}. {others} {results.borrowed_from}."
    for method, gaps in borrowed["replaced"].items():
        sentence = f"{method} has scores there too, which those from here replace."
        if gaps and not any(gaps.values()):
            sentence += " They are the same."
        elif first in gaps:
            sentence += f" In {first}, a single score differs by up to {gaps[first]:g}."
        yield sentence
    yield from borrowed["remarks"]
    if results.eps != results.listed_eps:
        shown = listed(map(eps_text, results.eps))
        yield f"That run's metrics.parquet is not at hand, so the tables show only eps {shown}."


def _blocks(results: Results) -> list[ScoreBlock]:
    """Of each ranked metric: the leaderboard's order, the mean over faults, and the clean score."""
    clean = [Setting(CLEAN, 0.0)] * (0 in results.eps)
    return [
        complete_block(results, setting, metric)
        for metric in results.ranked_metrics
        for setting in dict.fromkeys([leading_setting(results, metric), *fault_means(results), *clean])
    ]


def _rows(board: Standings, block: ScoreBlock, method: str) -> list[dict[str, object]]:
    """One for each other method, the best first. One that the block lacks has a row without figures."""
    results, means, places = board.results, {}, {}
    if block.datasets:
        means = dict(zip(block.methods, block.values.mean(axis=(0, 2)).tolist(), strict=True))
        places = dict(zip(block.methods, rank_rows(block.losses.mean(axis=0)).tolist(), strict=True))
    others = sorted(
        (name for name in results.methods if name != method), key=lambda n: places.get(n, math.inf)
    )
    pairs = [board.compared(method, other, block) for other in others]
    own = {"method": method, "mean": means.get(method, math.nan), "place": places.get(method, math.nan)}
    own |= {"mean_rank": block.mean_ranks.get(method, math.nan), "metric": block.metric, "note": block.note}
    return [
        {
            **block.setting._asdict(),
            **own,
            "other": other,
            "other_mean": means.get(other, math.nan),
            "other_measured_here": other not in results.borrowed_methods,
            **pair._asdict(),
            "p_holm": p_holm,
        }
        for other, pair, p_holm in zip(others, pairs, holm([pair.p_value for pair in pairs]), strict=True)
    ]


def _text(board: Standings, found: list[tuple[ScoreBlock, pd.DataFrame]], level: str) -> str:
    results, unit = board.results, board.paired_by
    parts = [f"{level} The methods measured here", *map(markdown_paragraph, origin_sentences(results))]
    if found:
        parts.append(markdown_paragraph(_READING.format(unit=unit, test=_TESTS[unit])))
        boards = [(b, rows) for b, rows in found if b.setting.attack != CLEAN] or found
        parts += [_against_each(results, *each).markdown(WIDTH) for each in boards if each[1]["mean"].count()]
        parts.append(_places(found).markdown(WIDTH))
    return "\n\n".join(parts) + "\n"


def _against_each(results: Results, block: ScoreBlock, rows: pd.DataFrame) -> Table:
    """Without the methods that the block lacks, which its note names."""
    rows = rows[rows["other_mean"].notna()]
    frame = pd.DataFrame(
        {
            "other": rows["other"] + rows["other_measured_here"].map({True: f" ({HERE})", False: ""}),
            "its mean": rows["other_mean"],
            **{name: rows[name] for name in ("wins", "ties", "losses")},
            "gap": list(map(signed, rows["mean_gap"])),
            "95% interval": list(map(_interval, rows["low"], rows["high"])),
            "p": list(map(p_text, rows["p_value"])),
            "p (Holm)": list(map(p_text, rows["p_holm"])),
        }
    )
    label = results.label(block.metric)
    words = f"{label}, as the {score_words(results, block.setting)}"
    lead = (
        f"{rows['method'].iloc[0]} ({number(rows['mean'].iloc[0])}) against each method. "
        if len(rows)
        else ""
    )
    return Table(
        frame, f"{lead}{words} ({DIRECTIONS[block.higher_is_better]}).", [block.note] * bool(block.note)
    )


def _places(found: list[tuple[ScoreBlock, pd.DataFrame]]) -> Table:
    lines = []
    for block, rows in found:
        own = rows.iloc[0]
        ranked = not math.isnan(own["place"])
        place = f"{own['place']:g} of {len(block.methods)}" if ranked else MISSING
        rank = f"{own['mean_rank']:.2f}" if ranked else MISSING
        lines.append(
            (own["method"], block.metric, str(block.setting), own["mean"], place, rank, len(block.datasets))
        )
    frame = pd.DataFrame(
        lines, columns=["method", "metric", "score", "mean", "place", "mean rank", "datasets"]
    )
    notes = dict.fromkeys(block.note for block, rows in found if not rows["mean"].count())
    caption = "The place is by the mean score, and the mean rank is over datasets. 1 is best."
    return Table(frame, caption, list(notes), labels=3)


def _interval(low: float, high: float) -> str:
    return f"{signed(low)} to {signed(high)}" if math.isfinite(high) else MISSING
