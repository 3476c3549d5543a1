"""The default benchmark's splits of a catalogue table, for studies that train their own models on them."""

from dataclasses import asdict

from robustsurv.data.catalogue import REPLICATED, sound_entry
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.replicated_tables import load_replicated
from robustsurv.data.shares import DEFAULT_SHARES
from robustsurv.data.splits import Cohort, Split, assign_parts, benchmark_cohort
from robustsurv.data.survset import load_survset, mend
from robustsurv.errors import InputError


def benchmark_splits(dataset: str, seeds: int) -> list[tuple[Split, Cohort]]:
    """Each seed's split and test rows."""
    entry = sound_entry(dataset)
    if entry.recipe:
        raise InputError(
            f'Causes compete in "{dataset}", and this study takes tables with one kind of event.'
        )
    if pairs := REPLICATED.get(dataset):
        table = load_replicated(dataset, pairs.once, pairs.twice, pairs.checksum)[0]
    else:
        table = mend(load_survset(dataset, entry.checksum), **asdict(entry.mends))
    cohort = benchmark_cohort(table, events=entry.events, drop=entry.removed)
    parts = [assign_parts(cohort, DEFAULT_SHARES, seed) for seed in range(seeds)]
    return [
        (Split(cohort[p == 0], cohort[p == 1], Preprocessor().fit(cohort.frame[p == 0])), cohort[p == 2])
        for p in parts
    ]
