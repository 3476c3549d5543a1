"""The names that an attack or metric cannot have. Planning checks them, so this imports nothing heavy."""

from collections.abc import Sequence
from itertools import product

from robustsurv.errors import InputError


def check_result_names(attacks: Sequence[str], metrics: Sequence[str]) -> None:
    """Refuse names under which one result would overwrite another, also where file names ignore case."""
    for key, names, taken, meaning in (
        ("attacks", attacks, "clean", "the scores without an attack"),
        ("metrics", metrics, "missing_scores", "the count of gaps in metrics.json"),
        ("metrics", metrics, "inapplicable_scores", "a count in metrics.json"),
    ):
        if taken in names:
            raise InputError(f'{key}: "{taken}" already stands for {meaning}. Give yours another name.')
    tables = [
        ("held_out", "the table of held-out datasets"),
        ("paper_comparison", "the comparison with the paper"),
        *((f"ranks_{attack}", f'the ranks under "{attack}"') for attack in attacks),
        *((f"{m}_{a}", f'the scores of "{m}" under "{a}"') for m, a in product(metrics, attacks)),
    ]
    owners: dict[str, str] = {}
    for name, table in tables:
        if (owner := owners.setdefault(name.lower(), table)) != table:
            raise InputError(
                f"attacks and metrics: {owner} and {table} would share the file tables/{name}.csv. "
                "Give your attack or metric another name."
            )
