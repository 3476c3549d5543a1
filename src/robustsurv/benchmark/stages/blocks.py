"""A block of seeds' splits on disk: the rows as Parquet, the parts and preprocessors as an archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from robustsurv.archive import prefixed, read_archive, under, write_archive
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split
from robustsurv.outcomes import Array, Outcomes


@dataclass(frozen=True)
class SeedSplit:
    """One seed's split. `test` stands apart from `split`, which is all that a model is given."""

    dataset: str
    seed: int
    split: Split
    test: Cohort

    def scored(self, rows: str) -> Cohort:
        """The rows that ``scoring.rows`` names."""
        return self.test if rows == "test" or self.split.validation is None else self.split.validation


def model_file(seed: int) -> str:
    """The name of a seed's model in a training job's folder."""
    return f"seed-{seed}.safetensors"


def write_block(
    folder: Path,
    dataset: str,
    cohort: Cohort,
    seeds: Sequence[int],
    parts: Sequence[Array],
    preprocessors: Sequence[Preprocessor],
) -> None:
    cohort.frame.to_parquet(folder / "features.parquet")
    arrays = {"time": cohort.outcomes.time, "event": cohort.outcomes.event, "patient": cohort.patient}
    if cohort.outcomes.competing is not None:
        arrays["competes"] = cohort.outcomes.competes
    arrays["parts"] = np.array(parts, dtype=np.int8)
    contents = []
    for seed, preprocessor in zip(seeds, preprocessors, strict=True):
        content, learnt = preprocessor.state()
        contents.append(content)
        arrays |= prefixed(str(seed), learnt)
    content = {"dataset": dataset, "seeds": seeds, "preprocessors": contents}
    write_archive(folder / "splits.safetensors", "block of splits", content, arrays)


def read_block(folder: Path) -> list[SeedSplit]:
    content, arrays = read_archive(folder / "splits.safetensors", "block of splits")
    frame = pd.read_parquet(folder / "features.parquet")
    outcomes = Outcomes.of_flags(arrays["time"], arrays["event"], arrays.get("competes"))
    cohort = Cohort(frame, outcomes, np.ones(len(frame)), arrays["patient"])
    block = []
    for seed, part, learnt in zip(content["seeds"], arrays["parts"], content["preprocessors"], strict=True):
        preprocessor = Preprocessor.from_state(learnt, under(str(seed), arrays))
        split = Split(cohort[part == 0], cohort[part == 1], preprocessor)
        block.append(SeedSplit(content["dataset"], seed, split, cohort[part == 2]))
    return block
