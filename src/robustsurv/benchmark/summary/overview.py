"""summary.md, which the command line prints: it has to read well as plain text too."""

import math
from collections.abc import Sequence

from robustsurv.benchmark.summary.headline import headline_metrics, recorded_settings
from robustsurv.benchmark.summary.layouts import rank_table
from robustsurv.benchmark.summary.leaderboard_files import standings_tables
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import Results, inapplicable_sentences, missing_sentences
from robustsurv.benchmark.summary.significance import friedman
from robustsurv.benchmark.summary.standings import leading_setting, standings
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.pages.tables import Table, markdown_paragraph
from robustsurv.wording import WIDTH, counted

_ON_VALIDATION = (
    "Scored on validation rows, which flatter every model that chose its epoch, penalty or size on them."
)


def overview(results: Results, against_paper: Table | None = None, held_out: Sequence[Table] = ()) -> str:
    counts = {"dataset": len(results.datasets), "method": len(results.methods), "seed": len(results.seeds)}
    parts = [f"# Results: {', '.join(counted(count, noun) for noun, count in counts.items())}"]
    if results.parameters["scoring"]["rows"] == "validation":
        parts.append(markdown_paragraph(_ON_VALIDATION))
    parts += map(markdown_paragraph, missing_sentences(results))
    leaders = standings_tables(standings(results, headline_metrics(results)[0]))
    parts += ["## Leaderboard", markdown_paragraph(threat_meaning(results))]
    parts += [table.markdown(WIDTH) for table in leaders]
    if held_out:
        parts += ["## Development and held-out datasets", *(table.markdown(WIDTH) for table in held_out)]
    if results.ranked_metrics:
        radii = sorted({setting.eps for setting in recorded_settings(results)})
        parts += [
            "## Ranks",
            *(
                rank_table(results, attack, radii).markdown(WIDTH)
                for attack in results.headline_attacks or results.attacks
            ),
        ]
        parts.append(markdown_paragraph(_test(results)))
    if against_paper:
        parts += ["## Beside the SAWAR paper", against_paper.markdown(WIDTH)]
    parts += map(markdown_paragraph, inapplicable_sentences(results))
    parts.append(
        "Every metric, attack and eps, the scores of each dataset and the pairwise tests are in tables/."
    )
    return "\n\n".join(parts) + "\n"


def _test(results: Results) -> str:
    metric = results.ranked_metrics[0]
    setting = leading_setting(results, metric)
    test = friedman([complete_block(results, setting, metric)]).iloc[0]
    lead = f"Friedman test of {metric}, {setting}"
    if math.isnan(test["p_value"]):
        return f"{lead}. {test['note']}"
    return (
        f"{lead}: p = {test['p_value']:.2g}. Mean ranks more than {test['critical_difference']:.2f} apart "
        "differ at the 5% level (Nemenyi)."
    )
