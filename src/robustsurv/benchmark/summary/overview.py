"""A run in brief: summary.md, which has to read well as plain text too, and the leaders on one screen."""

from collections.abc import Sequence

from robustsurv.benchmark.summary.board_tables import borrowed_sentences, main_table
from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.results import CLEAN, Results, inapplicable_sentences, missing_sentences
from robustsurv.benchmark.summary.standings import Standings, both_boards, score_words
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.pages.tables import Table, markdown_paragraph
from robustsurv.wording import WIDTH, counted, one_line, paragraph

_ON_VALIDATION = (
    "Scored on validation rows, which flatter every model that chose its epoch, penalty or size on them."
)
_LEADERS = 5


def overview(results: Results, against_paper: Table | None = None, held_out: Sequence[Table] = ()) -> str:
    parts = [f"# {_title(results)}", *map(markdown_paragraph, _caveats(results))]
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


def leaders(results: Results) -> str:
    """The first methods of each board, for a terminal."""
    opening = [f"{_title(results)}.", *_caveats(results), threat_meaning(results)]
    boards = both_boards(results, headline_metrics(results)[0])
    return "\n\n".join([_wrapped(" ".join(opening)), *map(_first_rows, boards)]) + "\n"


def _first_rows(board: Standings) -> str:
    results, frame = board.results, main_table(board).frame
    shown = frame.head(_LEADERS).filter(list(dict.fromkeys([*frame.columns[:2], CLEAN])))
    name = "Faulty records" if board.of_faults else "Leaderboard"
    name += f", first {_LEADERS}" * (len(frame) > _LEADERS)
    score = score_words(results, board.leading)
    direction = DIRECTIONS[results.higher_is_better(board.metric)]
    caption = f"{name}. {results.label(board.metric)} ({direction}), by the {score}."
    caption += " In brackets is its 95% interval over seeds." * (board.has_intervals and not board.of_faults)
    return "\n".join(
        [_wrapped(caption), Table(shown).text(), *(_wrapped(note, "- ") for note in board.notes)]
    )


def _title(results: Results) -> str:
    counts = {"dataset": len(results.datasets), "method": len(results.methods), "seed": len(results.seeds)}
    return f"Results: {', '.join(counted(count, noun) for noun, count in counts.items())}"


def _caveats(results: Results) -> list[str]:
    on_validation = results.parameters["scoring"]["rows"] == "validation"
    return [*[_ON_VALIDATION] * on_validation, *missing_sentences(results), *borrowed_sentences(results)]


def _wrapped(text: str, indent: str = "") -> str:
    return paragraph(one_line(text), indent)
