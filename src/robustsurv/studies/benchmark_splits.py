"""The default benchmark's splits of a catalogue table, for studies that train their own models on them."""

from dataclasses import asdict

from robustsurv.data.catalogue import sound_entry
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split, assign_parts, make_cohort
from robustsurv.data.survset import load_survset, mend

SHARES = (0.6, 0.2, 0.2)


def benchmark_splits(dataset: str, seeds: int) -> list[tuple[Split, Cohort]]:
    """Each seed's split and test rows."""
    entry = sound_entry(dataset)
    table = mend(load_survset(dataset, entry.checksum), **asdict(entry.mends))
    features = table.drop(columns=["pid", "time", "event", *entry.removed])
    cohort = make_cohort(features, table.assign(event=table["event"].isin(entry.events)), groups=table["pid"])
    parts = [assign_parts(cohort, SHARES, seed) for seed in range(seeds)]
    return [
        (Split(cohort[p == 0], cohort[p == 1], Preprocessor().fit(cohort.frame[p == 0])), cohort[p == 2])
        for p in parts
    ]
