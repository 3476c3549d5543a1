"""The benchmark's datasets. A dataset is one entry here; a job's key covers only its own entry.

docs/datasets.md has the rule that selects them. The outcomes and the reasons are model-labelled.
"""

from robustsurv.data.catalogue.competing import COMPETING
from robustsurv.data.catalogue.development import DEVELOPMENT
from robustsurv.data.catalogue.entry import Dataset
from robustsurv.data.catalogue.held_out import CANCERS, FAULTY, OTHERS
from robustsurv.data.catalogue.omics import OMICS
from robustsurv.data.catalogue.replicated import REPLICATED
from robustsurv.errors import InputError

SOUND = DEVELOPMENT | CANCERS | OTHERS
DATASETS = SOUND | OMICS | FAULTY | COMPETING | REPLICATED


def sound_entry(name: str, place: str = "") -> Dataset:
    """The entry of a table, which is refused if it has a fault. `place` opens the message."""
    entry = DATASETS[name]
    if entry.fault is None:
        return entry
    way_out = "Leave it out."
    if entry.replacement:
        way_out = f'Only --preset paper uses it. Write "{entry.replacement}" in its place.'
    raise InputError(f'{place}"{name}" is not sound: {entry.fault}. {way_out}')
