"""From the text after ``--against`` to the methods to train, and the scores that they are set among."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from robustsurv.benchmark.against.agreement import Difference, data_differences, parameter_differences
from robustsurv.benchmark.against.control import check_scoring
from robustsurv.benchmark.against.planned import Planned
from robustsurv.benchmark.against.shipped import PRESETS, read_published
from robustsurv.benchmark.diff.sources import open_snapshot
from robustsurv.benchmark.parameters import Parameters, validate
from robustsurv.benchmark.paths import RESULTS, SCRATCH
from robustsurv.benchmark.plan import recorded_parameters
from robustsurv.benchmark.summary.joined import on_terms_of
from robustsurv.benchmark.summary.results import Results
from robustsurv.checksums import file_checksum
from robustsurv.errors import InputError
from robustsurv.methods.definition import is_plugin
from robustsurv.registry import MODELS
from robustsurv.wording import listed
from robustsurv.writing import write_together

PUBLISHED_SOURCE = "published"
# Tables, splits and scoring are the same for every method, and planning a plug-in would import it.
_ANY_METHOD: dict[str, Any] = {"methods": ["cox"], "per_method": {}, "select": None}


@dataclass(frozen=True)
class Borrowing:
    """The `parameters` list only the methods to train. `other` has only the scores that bear on this run."""

    parameters: dict[str, Any]
    other: Results

    def __str__(self) -> str:
        own = self.parameters["methods"]
        others = listed(name for name in self.other.methods if name not in own) or "no other method"
        return f"To train: {listed(own)}. From {self.other.borrowed_from}: {others}."

    @contextmanager
    def file(self, folder: Path | None) -> Iterator[Path]:
        """The scores, for the job that writes the tables: in the run's `folder`, or without one, for now."""
        with TemporaryDirectory() as scratch:
            self.other.write(path := Path(scratch, "metrics.parquet"))
            if folder is not None:
                draft, path = (
                    path,
                    (folder / SCRATCH / "against" / f"{file_checksum(path)[:16]}.parquet").absolute(),
                )
                write_together({path: draft})
            yield path


def borrow(source: str, preset: str | None, parameters: Mapping[str, Any], named: bool) -> Borrowing:
    """In the project's folder. Refuses a run whose scores would not compare with those of `source`.

    Args:
        named: Whether the command names the methods, which are then all trained. Otherwise only those are
            that `source` lacks or defines in another way.
    """
    checked, (other, origin) = validate(parameters), _open(source, preset)
    planned = Planned.of({**parameters, **_ANY_METHOD})
    own, lead = planned.results, f"--against {source}: this run would not compare with {origin}."
    _refuse(lead, parameter_differences(own, other))
    methods = (
        checked.methods if named else [name for name in checked.methods if _is_new(name, checked, other)]
    )
    if not methods:
        raise InputError(
            f"--against {source}: every method of these parameters is in {origin} already. Name those to "
            f"train, as in --set 'methods=[{checked.methods[0]}]', or add your own under per_method."
        )
    checksums = planned.checksums()
    way_out = "Leave such a dataset out of datasets, or make those scores anew with `robustsurv benchmark`."
    _refuse(lead, data_differences(checksums, other), way_out)
    try:
        remarks = check_scoring(parameters, own, other)
    except InputError as error:
        raise InputError(f"{lead}\n  {error}") from None
    if unchecked := [name for name in checksums if name not in other.provenance.get("checksums", {})]:
        remarks.append(
            f"That run has no checksums, so the rows and splits of {listed(unchecked, 4)} were not compared."
        )
    if other.faults and not own.faults:
        faults = ", ".join(other.faults)
        remarks.append(f"This run lists no faults. For that board too, add --set 'faults=[{faults}]'.")
    if keys := _other_training(checked, other):
        remarks.append(
            f"The two runs differ in {listed(keys)}, which shape{'s' * (len(keys) == 1)} training."
        )
    provenance = {**other.provenance, "borrowed": {"source": origin, "remarks": remarks}}
    return Borrowing({**parameters, "methods": methods}, Results(on_terms_of(own, other), provenance))


def _open(source: str, preset: str | None) -> tuple[Results, str]:
    """The preset's scores if the source has them, and else those of its default run."""
    if source == PUBLISHED_SOURCE:
        preset = preset if preset in PRESETS else None
        results = read_published(preset)
        which = f" for the preset {preset}" if preset else ""
        return results, f"the published results of robustsurv {results.provenance['release']}{which}"
    try:
        snapshot = open_snapshot(source, preferred=RESULTS / preset if preset else None)
    except InputError as error:
        raise InputError(f"--against takes {PUBLISHED_SOURCE}, a git revision or a folder: {error}") from None
    further = snapshot.results.borrowed_from
    return snapshot.results, snapshot.origin + (f" (in part from {further})" if further else "")


def _refuse(lead: str, differences: list[Difference], way_out: str = "") -> None:
    if differences:
        settings = dict.fromkeys(setting for each in differences for setting in each.settings)
        way_out = way_out or f"Change these parameters, or add: --set {shlex.join(settings)}"
        raise InputError("\n".join([lead, *(f"  {each.text}" for each in differences), way_out]))


def _is_new(name: str, parameters: Parameters, other: Results) -> bool:
    """A plug-in always is, since its code may have changed."""
    method, ours, theirs = parameters.method(name), recorded_parameters(parameters), other.parameters
    model = str(method.model)
    if name not in other.methods or any(map(is_plugin, [model, *method.defences])):
        return True
    differs = _other_training(parameters, other)
    return (
        ours["per_method"].get(name) != theirs["per_method"].get(name)
        or bool(method.grid and "select" in differs)
        or (MODELS[model].network and any(key.startswith("training.") for key in differs))
    )


def _other_training(parameters: Parameters, other: Results) -> list[str]:
    """The keys that differ and shape the training of several methods."""

    def options(recorded: Mapping[str, Any], dataset: str) -> dict[str, Any]:
        keys = recorded["training"] | recorded["per_dataset"].get(dataset, {}).get("training", {})
        return {f"training.{key}": value for key, value in keys.items()} | {"select": recorded.get("select")}

    ours = recorded_parameters(parameters)
    pairs = [(options(ours, name), options(other.parameters, name)) for name in parameters.datasets]
    return sorted({key for here, there in pairs for key in here | there if here.get(key) != there.get(key)})
