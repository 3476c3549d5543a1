"""summary.md, which the command line prints: it has to read well as plain text too."""

import math
from collections.abc import Sequence

import pandas as pd

from robustsurv.benchmark.summary.headline import headline_metrics, headline_settings, recorded_settings
from robustsurv.benchmark.summary.layouts import DIRECTIONS, counted, left_out, rank_table
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import Results
from robustsurv.benchmark.summary.significance import friedman
from robustsurv.benchmark.summary.writing import MISSING, WIDTH, Table, markdown_paragraph, number


def overview(results: Results, against_paper: Table | None = None, held_out: Sequence[Table] = ()) -> str:
    counts = {"dataset": len(results.datasets), "method": len(results.methods), "seed": len(results.seeds)}
    parts = [f"# Results: {', '.join(counted(count, noun) for noun, count in counts.items())}"]
    if missing := results.scores["value"].isna().sum():
        parts.append(
            f"{missing} of {len(results.scores)} scores are missing. metrics.parquet says why for each."
        )
    parts += ["## Leaderboard", _leaders(results).markdown(WIDTH)]
    if held_out:
        parts += ["## Development and held-out datasets", *(table.markdown(WIDTH) for table in held_out)]
    if results.ranked_metrics:
        radii = sorted({setting.eps for setting in recorded_settings(results)})
        parts += [
            "## Ranks",
            *(rank_table(results, attack, radii).markdown(WIDTH) for attack in results.attacks),
        ]
        parts.append(markdown_paragraph(_test(results)))
    if against_paper:
        parts += ["## Beside the SAWAR paper", against_paper.markdown(WIDTH)]
    parts.append("Every eps, the scores of each dataset and the pairwise tests are in tables/.")
    return "\n\n".join(parts) + "\n"


def _leaders(results: Results) -> Table:
    metric, settings = headline_metrics(results)[0], headline_settings(results)
    leading = settings[1] if settings[0].eps == 0 and len(settings) > 1 else settings[0]
    boards = {setting: leaderboard(results, setting, metric).set_index("method") for setting in settings}
    columns = {str(setting): board.apply(_figure, axis=1) for setting, board in boards.items()}
    ascending = not results.higher_is_better(metric)
    order = boards[leading]["mean"].sort_values(ascending=ascending, kind="stable").index
    interval = "95% interval over seeds" if len(results.seeds) > 1 else "no interval from one seed"
    return Table(
        pd.DataFrame(columns).loc[order].reset_index(),
        f"{results.label(metric)}, mean over datasets ({interval}; "
        f"{DIRECTIONS[results.higher_is_better(metric)]}). Sorted by {leading}.",
        left_out(complete_block(results, setting, metric) for setting in settings),
    )


def _figure(row: pd.Series) -> str:
    if math.isnan(row["mean"]):
        return MISSING
    interval = f" ({number(row['low'])} to {number(row['high'])})" if math.isfinite(row["high"]) else ""
    return number(row["mean"]) + interval


def _test(results: Results) -> str:
    settings = headline_settings(results)
    setting = next((setting for setting in settings if setting.eps > 0), settings[0])
    metric = results.ranked_metrics[0]
    test = friedman([complete_block(results, setting, metric)]).iloc[0]
    lead = f"Friedman test of {metric}, {setting}"
    if math.isnan(test["p_value"]):
        return f"{lead}. {test['note']}"
    return (
        f"{lead}: p = {test['p_value']:.2g}. Mean ranks more than {test['critical_difference']:.2f} apart "
        "differ at the 5% level (Nemenyi)."
    )
