"""Our bounds of residual, dense and gated networks, against auto_LiRPA's and against inputs found by search.

Each module of audit/modules.py trains as a `TorchModel` on real tables. We bound what the tracer reads of it.
auto_LiRPA and the search get the module itself, so a fault of the tracer shows too. The two libraries relax
products and smooth activations differently, so their widths are compared, and not their ends.
"""

import runpy
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from robustsurv.attacks.row_search import by_gradient, random_corner
from robustsurv.audit.auditor import SCRIPTS, Auditor
from robustsurv.audit.bounds import BOUNDERS, TOLERANCE, Ends, boxes, our_ends, question
from robustsurv.benchmark.engine.terminal import say
from robustsurv.bounds.output import tightest
from robustsurv.bounds.region import Region
from robustsurv.errors import RobustSurvError
from robustsurv.importers.networks.model import TorchModel
from robustsurv.outcomes import Array
from robustsurv.studies.benchmark_splits import benchmark_splits
from robustsurv.threat import Threat

DATASETS = ("TRACE", "prostate", "Framingham")
DEFENCES = (None, "sawar")
RADII = (0.01, 0.05, 0.1, 0.5, 1)
EPOCHS = 20
# The most that a row's bound may be, as a multiple of auto_LiRPA's width.
WIDEST = 1.05
# auto_LiRPA 0.3 has no error function.
SEARCHED_ONLY = ("residual_gelu",)
_SAMPLES, _RESTARTS = 100, 3


@cache
def modules() -> dict[str, Any]:
    """The names of audit/modules.py. It lies outside the package, as auto_LiRPA's Python imports it too."""
    return runpy.run_path(str(SCRIPTS / "modules.py"))


def audit_graphs(auditor: Auditor, rows: int, out: Path) -> bool:
    """Check up to `rows` test rows of each network at every eps. Write the outcome; say if all pass."""
    say(f"Training residual, dense and gated networks on {', '.join(DATASETS)}")
    cases, questions = [], []
    with threadpool_limits(1):  # more only slow such small networks down
        for place, model, region in _cases(rows):
            name = place["module"]
            ours = our_ends(model.predictor_.network, region, BOUNDERS | {"tightest": tightest})
            module = modules()["restored"](name, region.x.shape[2], model.state_)
            cases.append((place, ours, reached(module, region)))
            if name not in SEARCHED_ONLY:
                questions.append(question(model.state_, region) | {"module": np.array(name)})
    answers = iter(auditor.bounds(questions))
    records = []
    for place, ours, found in cases:
        theirs = None if place["module"] in SEARCHED_ONLY else next(answers)
        records += [place | record for record in compare(ours, theirs, found, RADII)]
    table = pd.DataFrame(records)
    write_outcome(table, out)
    return not _failed(table).any()


def reached(module: nn.Module, region: Region) -> Array:
    """Each row's least and greatest output at random points, at random corners and under PGD."""
    generator, (lower, upper) = torch.Generator().manual_seed(0), region.box
    module.requires_grad_(False)
    points = [random_corner(region, generator) for _ in range(_SAMPLES)]
    starts = [region.x[0], *points[:_RESTARTS]]
    shares = torch.rand(_SAMPLES, *lower.shape[1:], generator=generator, dtype=lower.dtype)
    points += lower.lerp(upper, shares).unbind()
    for sign in (-1, 1):

        def value(x: Tensor, sign: int = sign) -> Tensor:
            return sign * module(x)[:, 0]

        points.append(by_gradient(value, region, starts))
    outputs = torch.stack([module(x) for x in points])
    return torch.stack(outputs.aminmax(dim=0)).numpy()


def compare(
    ours: Ends, theirs: Ends | None, found: Array, radii: Sequence[float]
) -> Iterator[dict[str, Any]]:
    """One record for each bound and eps. Every array is (2, rows, 1), with one eps's rows after another's.

    A row is unsound unless its ends hold what was `found`. It is too wide unless its width is known to be
    within `WIDEST` times auto_LiRPA's, so a missing or infinite end on either side fails too. `tightest` is
    held against auto_LiRPA's narrowest bound.
    """
    rounding = TOLERANCE * (1 + np.abs(found).max(axis=0))

    def by_radius(values: Array) -> Array:
        return values.reshape(len(radii), -1)

    def width(ends: Array | None) -> Array:
        if ends is None or ends.shape != found.shape:
            return np.full(rounding.shape, np.nan)
        ends = np.where(np.isfinite(ends), ends, np.nan)
        return ends[1] - ends[0] + rounding

    their_widths = {name: width((theirs or {}).get(name)) for name in BOUNDERS}
    their_widths["tightest"] = np.min(list(their_widths.values()), axis=0)
    for name, ends in ours.items():
        sound = by_radius((ends[0] <= found[0] + rounding) & (ends[1] >= found[1] - rounding))
        mine, other, least = (by_radius(each) for each in (width(ends), their_widths[name], width(found)))
        ratio = mine / other
        for index, eps in enumerate(radii):
            yield {
                "bound": name,
                "eps": eps,
                "rows": sound.shape[1],
                "unsound": int((~sound[index]).sum()),
                "too_wide": 0 if theirs is None else int((~(ratio[index] <= WIDEST)).sum()),
                "width": np.median(mine[index]),
                "their_width": np.median(other[index]),
                "reached_width": np.median(least[index]),
                "median_ratio": np.median(ratio[index]),
                "largest_ratio": ratio[index].max(),
            }


def write_outcome(table: pd.DataFrame, out: Path) -> None:
    """graphs.csv has a row for each network, bound and eps; graphs.md names every one that failed."""
    totals = table.groupby(["module", "bound"], sort=False, as_index=False).agg(
        rows=("rows", "sum"),
        unsound=("unsound", "sum"),
        too_wide=("too_wide", "sum"),
        median_ratio=("median_ratio", "median"),
        largest_ratio=("largest_ratio", "max"),
    )
    failed, wider = table[_failed(table)], f"more than {WIDEST - 1:.0%} wider than auto_LiRPA 0.3's"
    verdict = f"No bound is unsound, or {wider}." if failed.empty else f"Some bounds are UNSOUND, or {wider}."
    parts = [
        "# Residual, dense and gated networks against auto_LiRPA",
        f"{verdict} A ratio is our width over auto_LiRPA's for one row, and its median is of the medians in "
        "graphs.csv. `tightest`, which certificates use, is held against auto_LiRPA's narrowest bound. "
        f"Soundness is checked at {2 * _SAMPLES} random inputs for each row, and by PGD from "
        f"{1 + _RESTARTS} starts.",
        totals.replace(np.nan, None).to_markdown(index=False, floatfmt=".3f"),
        f"Unknown to auto_LiRPA 0.3, and so checked only for soundness: {', '.join(SEARCHED_ONLY)}.",
    ]
    if not failed.empty:
        parts += ["## Failures", failed.to_markdown(index=False, floatfmt=".4g")]
    out.mkdir(parents=True, exist_ok=True)
    table.to_csv(out / "graphs.csv", index=False, float_format="%.4g")
    (out / "graphs.md").write_text("\n\n".join(parts) + "\n")


def _failed(table: pd.DataFrame) -> pd.Series:
    return (table["unsound"] > 0) | (table["too_wide"] > 0)


def _cases(rows: int) -> Iterator[tuple[dict[str, Any], Any, Region]]:
    """Each trained model, with a sample of its test rows repeated once for every eps."""
    for dataset in DATASETS:
        ((split, test),) = benchmark_splits(dataset, seeds=1)
        frame = test.frame.sample(min(rows, len(test.frame)), random_state=0)
        for (name, factory), defence in product(modules()["MODULES"].items(), DEFENCES):
            # A column that is held constant would be an input of the module, and none of ours.
            unfitted = TorchModel(
                module=factory,
                loss="exponential",
                defence=defence,
                epochs=EPOCHS,
                zero_constant_columns=False,
            )
            (model,) = unfitted.fit_splits([split], [0])
            if model.why_uncertified:
                raise RobustSurvError(f"the module {name} has no bounds, since {model.why_uncertified}.")
            place = {"dataset": dataset, "module": name, "defence": defence or "none"}
            yield place, model, boxes(model, frame, [Threat(eps=eps) for eps in RADII])
