"""One stored model of a run, with what went into it."""

import json
import sys
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from robustsurv.benchmark.keys import is_ours, read_source
from robustsurv.benchmark.specs.base import MethodSpec
from robustsurv.benchmark.specs.train import TUNING_FILE
from robustsurv.benchmark.stages.blocks import SeedSplit, model_file, read_block
from robustsurv.data.splits import Cohort
from robustsurv.errors import UnsupportedError
from robustsurv.methods.candidates import open_stored
from robustsurv.methods.definition import is_plugin
from robustsurv.models.base import SurvivalModel


class LabelledRows(NamedTuple):
    """Some of a dataset's rows, as `fit` and `evaluate` take them. The index is that of the whole table."""

    X: pd.DataFrame
    y: pd.DataFrame


@dataclass(frozen=True)
class Trained:
    """One dataset, method and seed. Each attribute is read when it is first used.

    `Run.trained` makes it. The examples below go on from this one.

    Attributes:
        folder: Where the job store keeps the model.
        seed: That of the split and of the training.

    Example:
        ```py
        trained = open_run("results").trained("stagec", "baseline", seed=0)
        ```
    """

    folder: Path
    split_folder: Path = field(repr=False)
    receipt: dict[str, Any] = field(repr=False)
    seed: int
    plugins: bool = field(repr=False)

    @cached_property
    def model(self) -> SurvivalModel:
        """The fitted estimator that the run scored.

        Returns:
            The model, on the CPU. A plug-in's needs ``open_run(..., plugins=True)``.

        Example:
            ```py
            risks = trained.model.predict(trained.test.X)
            ```
        """
        # Not validated, since an earlier release's receipt has other fields.
        method = MethodSpec.model_construct(**self.receipt["parameters"])
        if is_plugin(method.model) and not self.plugins:
            raise UnsupportedError(
                f"this model is the plug-in {method.model}, and opening it runs code that the run names. "
                "If you trust the run, use open_run(..., plugins=True)."
            )
        model = open_stored(method, self.folder / model_file(self.seed))
        if is_plugin(method.model) and (edited := self._edited_modules()):
            message = (
                f"{', '.join(edited)} changed after this model was trained, so it may predict otherwise."
            )
            warnings.warn(message, stacklevel=3)
        return model

    @property
    def train(self) -> LabelledRows:
        """The rows that the model was fitted on.

        Returns:
            Their raw columns `X`, and `y` with `time` and `event`.

        Example:
            ```py
            X, y = trained.train
            ```
        """
        return _part(self._split.split.train)

    @property
    def validation(self) -> LabelledRows:
        """The rows that chose a network's epoch, and under `select` the entry of the grid.

        Returns:
            `X` and `y`, as `train` gives them.

        Example:
            ```py
            X, y = trained.validation
            ```
        """
        return _part(self._split.scored("validation"))

    @property
    def test(self) -> LabelledRows:
        """The rows that played no part in training.

        Returns:
            `X` and `y`, as `train` gives them.

        Example:
            ```py
            print(trained.model.score(*trained.test))
            ```
        """
        return _part(self._split.test)

    @property
    def curve(self) -> pd.DataFrame:
        """How the losses fell in training.

        Returns:
            A row per `epoch`: `training_loss`, `validation_loss` and whether it was `kept`. Empty for a
            model without epochs.

        Example:
            ```py
            print(trained.curve.query("kept"))
            ```
        """
        return self.model.training_curve()

    @property
    def tuning(self) -> pd.DataFrame:
        """How each entry of the method's grid scored.

        Returns:
            A row for each entry: its options, its scores, and whether it was `chosen`. Under `select` the
            scores are each term's, their mix `score`, and a `note` on any that is missing. Otherwise there
            is the cross-validated `ibs`. Empty for a method without a grid.

        Example:
            ```py
            print(trained.tuning)
            ```
        """
        rows = tuning_records(self)
        if not rows:
            return pd.DataFrame(columns=["ibs", "chosen"])
        options = pd.DataFrame([row["options"] for row in rows])
        scores = pd.DataFrame(rows).drop(columns=["seed", "options"])
        return options.join(scores, lsuffix="_option")

    @cached_property
    def _split(self) -> SeedSplit:
        return next(member for member in read_block(self.split_folder) if member.seed == self.seed)

    def _edited_modules(self) -> list[str]:
        read_source.cache_clear()
        theirs = {name: meaning for name, meaning in self.receipt["code"].items() if not is_ours(name)}
        files = {name: getattr(sys.modules.get(name), "__file__", None) for name in theirs}
        return [
            name
            for name, file in files.items()
            if file and read_source(Path(file), name).meaning != theirs[name]
        ]


def tuning_records(trained: Trained) -> list[dict[str, Any]]:
    """The rows of `Trained.tuning` as they are stored, where an entry's `options` keep their types."""
    path = trained.folder / TUNING_FILE
    if not path.exists():
        if trained.receipt["parameters"].get("grid"):
            raise UnsupportedError("this run kept its tuning scores only in the training job's log.")
        return []
    return [row for row in json.loads(path.read_bytes()) if row["seed"] == trained.seed]


def _part(cohort: Cohort) -> LabelledRows:
    outcomes = {"time": cohort.outcomes.time, "event": cohort.outcomes.codes}
    return LabelledRows(cohort.frame.copy(), pd.DataFrame(outcomes, cohort.frame.index))
