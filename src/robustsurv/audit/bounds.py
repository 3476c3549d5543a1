"""Our IBP, CROWN-IBP and CROWN bounds of the benchmark's networks, against auto_LiRPA's.

auto_LiRPA gets each network's saved weights and each row's box at every eps, and works in float64. That
leaves out changes of category and `tightest`, which tests/bounds/ checks against enumeration and exact
ranges.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from robustsurv.audit.auditor import Auditor
from robustsurv.benchmark.specs.scores import SweepSpec
from robustsurv.benchmark.stages.blocks import model_file, read_block
from robustsurv.bounds.crown import crown, crown_ibp
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.network import Network
from robustsurv.bounds.output import Bounder, output_bounds
from robustsurv.bounds.region import Region
from robustsurv.errors import InputError
from robustsurv.models.loading import load
from robustsurv.outcomes import Array
from robustsurv.registry import MODELS
from robustsurv.threat import Threat

BOUNDERS: dict[str, Bounder] = {"ibp": ibp, "crown_ibp": crown_ibp, "crown": crown}
# Of 1 + the size of a row's larger end. Sums in float64 differ by about 1e-15 when their order does.
TOLERANCE = 1e-10
_WEIGHTS = ("weight_", "bias_", "module/")

Ends = Mapping[str, Array]


def audit_bounds(sweeps: Sequence[SweepSpec], auditor: Auditor, rows: int, out: Path) -> bool:
    """Check up to `rows` scored rows of each network at every eps. Write the outcome; say if all agree."""
    networks = [spec for spec in sweeps if spec.model in MODELS and MODELS[spec.model].network]
    if not networks:
        raise InputError("parameters: methods: none is a network, so auto_LiRPA has nothing to check.")
    ours: list[tuple[dict[str, Any], Ends]] = []

    def questions() -> Iterator[dict[str, Array]]:
        for spec in networks:
            for place, model, region in _cases(spec, auditor.folder, rows):
                ours.append((place, our_ends(model.predictor_.network, region)))
                yield question(model.state_, region)

    answers = auditor.bounds(questions())
    table = pd.DataFrame(
        place | row
        for (place, ends), answer in zip(ours, answers, strict=True)
        for row in compare(ends, answer)
    )
    write_outcome(table, sorted({spec.method for spec in sweeps} - {spec.method for spec in networks}), out)
    return not table["disagreements"].any()


def question(state: Mapping[str, Array], region: Region) -> dict[str, Array]:
    """The saved weights and the boxes: all that the auditor is told."""
    weights = {name: array for name, array in state.items() if name.startswith(_WEIGHTS)}
    x, lower, upper = (values[0].numpy() for values in (region.x, *region.box))
    return weights | {"x": x, "lower": lower, "upper": upper}


def boxes(model: Any, frame: pd.DataFrame, threats: Sequence[Threat]) -> Region:
    """The rows once for every threat. auto_LiRPA knows only boxes, so changes of category are left out."""
    regions = [model.region(frame, threat) for threat in threats]
    x, below, above = (torch.cat([getattr(r, side) for r in regions], 1) for side in ("x", "below", "above"))
    return Region(x, below, above)


def our_ends(network: Network, region: Region, bounders: Mapping[str, Bounder] = BOUNDERS) -> Ends:
    """For each bound, the lower and upper ends in one array of the shape (2, rows, outputs)."""
    return {
        name: torch.stack(output_bounds(network, region, bounder)).numpy()
        for name, bounder in bounders.items()
    }


def compare(ours: Ends, theirs: Ends) -> Iterator[dict[str, Any]]:
    """One record for each bound. An end that is missing, or not finite on either side, is a disagreement."""
    for name, mine in ours.items():
        difference = np.full(mine.shape, np.inf)
        if name in theirs and theirs[name].shape == mine.shape:
            with np.errstate(invalid="ignore"):
                difference = np.abs(mine - theirs[name]) / (1 + np.abs(mine).max(axis=0))
            difference[np.isnan(difference)] = np.inf
        yield {
            "bound": name,
            "ends": mine.size,
            "disagreements": int((difference > TOLERANCE).sum()),
            "largest_difference": difference.max(),
        }


def write_outcome(table: pd.DataFrame, unchecked: Sequence[str], out: Path) -> None:
    """bounds.csv has a row for each dataset, method and bound; bounds.md names every network that failed."""

    def total(*keys: str) -> pd.DataFrame:
        return table.groupby(list(keys), sort=False, as_index=False).agg(
            networks=("seed", "size"),
            ends=("ends", "sum"),
            disagreements=("disagreements", "sum"),
            largest_difference=("largest_difference", "max"),
        )

    failed = table[table["disagreements"] > 0]
    verdict = "auto_LiRPA 0.3 agrees with every bound." if failed.empty else "auto_LiRPA 0.3 DISAGREES."
    parts = [
        "# Bounds against auto_LiRPA",
        f"{verdict} Differences are relative to 1 + the larger end's size, and fail above {TOLERANCE:g}.",
        total("bound").to_markdown(index=False, floatfmt=".1e"),
    ]
    if not failed.empty:
        parts += ["## Disagreements", failed.to_markdown(index=False, floatfmt=".1e")]
    if unchecked:
        parts.append(f"Not networks, and so not checked: {', '.join(unchecked)}.")
    out.mkdir(parents=True, exist_ok=True)
    total("dataset", "method", "bound").to_csv(out / "bounds.csv", index=False, float_format="%.1e")
    (out / "bounds.md").write_text("\n\n".join(parts) + "\n")


def _cases(spec: SweepSpec, folder: Path, rows: int) -> Iterator[tuple[dict[str, Any], Any, Region]]:
    """Each seed's model, with a sample of its rows repeated once for every eps."""
    threat, radii = spec.threat, [eps for eps in spec.eps if eps > 0]
    if not radii:
        raise InputError("parameters: eps: none is above 0, so there is no bound to check.")
    for member in read_block(folder / spec.split):
        model = load(folder / spec.models / model_file(member.seed))
        frame = member.scored(spec.rows).frame
        frame = frame.sample(min(rows, len(frame)), random_state=member.seed)
        place = {"dataset": member.dataset, "method": spec.method, "seed": member.seed}
        yield place, model, boxes(model, frame, [threat.scaled(eps) for eps in radii])
