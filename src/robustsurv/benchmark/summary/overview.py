"""summary.md, which the command line prints: it has to read well as plain text too."""

from collections.abc import Sequence

from robustsurv.benchmark.summary.board_tables import borrowed_sentences, main_table
from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.results import Results, inapplicable_sentences, missing_sentences
from robustsurv.benchmark.summary.standings import both_boards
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
    parts += map(markdown_paragraph, borrowed_sentences(results))
    certified, *faulty = both_boards(results, headline_metrics(results)[0])
    parts += ["## Leaderboard", markdown_paragraph(threat_meaning(results))]
    parts.append(main_table(certified).markdown(WIDTH))
    for board in faulty:
        parts += ["## Faulty records", main_table(board).markdown(WIDTH)]
    if held_out:
        parts += ["## Development and held-out datasets", *(table.markdown(WIDTH) for table in held_out)]
    if against_paper:
        parts += ["## Beside the SAWAR paper", against_paper.markdown(WIDTH)]
    parts += map(markdown_paragraph, inapplicable_sentences(results))
    parts.append(
        "The other metrics and attacks, the scores of each dataset, the ranks and the tests are in tables/."
    )
    return "\n\n".join(parts) + "\n"
