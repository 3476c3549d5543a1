"""How much wider than the exact range of the log-hazard each bound is, with and without a defence."""

from pathlib import Path
from typing import Self

import pandas as pd
import torch
from pydantic import Field, model_validator

from robustsurv.attacks.row_search import by_gradient, random_corner
from robustsurv.bounds.crown import crown, crown_ibp
from robustsurv.bounds.exact import exact_ranges
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.network import MLP
from robustsurv.bounds.output import tightest
from robustsurv.bounds.region import Region
from robustsurv.data.catalogue import DATASETS, sound_entry
from robustsurv.models.exponential import ExponentialNet
from robustsurv.registry import DEFENCES
from robustsurv.sections import Count, Names, Positive, Section, check_names
from robustsurv.studies.benchmark_splits import benchmark_splits
from robustsurv.studies.folder import StudyFolder
from robustsurv.threat import Threat

BOUNDERS = {"ibp": ibp, "crown_ibp": crown_ibp, "crown": crown, "tightest": tightest}


class Options(Section):
    """`methods` are ``baseline`` and defences. The solver has `seconds` for each of `rows` test rows."""

    dataset: str = "zinc"
    methods: Names = Field(default=["baseline", "sawar", "separation"])
    eps: list[Positive] = Field(default=[0.1, 0.5], min_length=1)
    rows: Count = 8
    seconds: Positive = 3

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        check_names("dataset", [self.dataset], DATASETS, "dataset")
        sound_entry(self.dataset, "dataset: ")
        check_names("method", self.methods, ["baseline", *DEFENCES], "methods")
        return self


def run(out: Path, options: Options) -> None:
    ((split, test),) = benchmark_splits(options.dataset, seeds=1)
    sample = test.frame.sample(min(options.rows, len(test.frame)), random_state=0)
    measured = []
    for method in options.methods:
        (model,) = ExponentialNet(defence=None if method == "baseline" else method).fit_splits([split], [0])
        for eps in options.eps:
            region = model.region(sample, Threat(eps=eps))
            rows = measure(MLP.from_arrays(model.state_), region, options.seconds)
            measured.append(rows.assign(method=method, eps=eps, row=sample.index))
    widths = pd.concat(measured).set_index(["method", "eps", "row"]).reset_index()
    summary = summarise(widths)
    folder = StudyFolder(out)
    folder.table("widths", widths)
    folder.table(
        "looseness",
        summary,
        "Median width of each bound, and of the range that PGD reaches, as a multiple of the solver's range. "
        "Where rows are unsolved, the exact range lies between PGD's and the solver's, so the bounds are "
        "looser than shown. Which rows are solved in time depends on the machine.",
    )
    folder.finish("How loose the bounds are", _text(summary, len(sample), options))


def measure(network: MLP, region: Region, seconds: float) -> pd.DataFrame:
    """For each row, the width of every range of a network's one output, and whether the solver finished."""
    exact, solved = [], []
    for row in range(region.x.shape[1]):
        ranges = exact_ranges(network, region.rows(slice(row, row + 1)), seconds)
        exact.append((ranges.bounds.upper - ranges.bounds.lower).item())
        solved.append(bool(ranges.solved))
    bounds = {name: bounder(network, region) for name, bounder in BOUNDERS.items()}
    widths = {name: (upper - lower).flatten().numpy() for name, (lower, upper) in bounds.items()}
    reached = (_highest(network, region, 1) + _highest(network, region, -1)).numpy()
    return pd.DataFrame(widths | {"pgd": reached, "solver": exact, "solved": solved})


def summarise(widths: pd.DataFrame) -> pd.DataFrame:
    """One row for each method and eps."""
    names = [*BOUNDERS, "pgd"]
    ratios = widths.assign(**{name: widths[name] / widths["solver"] for name in names})
    return ratios.groupby(["method", "eps"], sort=False, as_index=False).agg(
        solver_width=("solver", "median"),
        **{name: (name, "median") for name in names},
        share_solved=("solved", "mean"),
    )


def _highest(network: MLP, region: Region, sign: int) -> torch.Tensor:
    """The largest signed output that the search behind the attack `strongest` finds."""

    def value(x: torch.Tensor) -> torch.Tensor:
        return sign * network(x[None])[0, :, 0]

    starts = [region.x[0], random_corner(region, torch.Generator().manual_seed(0))]
    return value(by_gradient(value, region, starts))


def _text(summary: pd.DataFrame, rows: int, options: Options) -> list[str]:
    return [
        f"Ranges of the log-hazard for {rows} test rows of {options.dataset}, against a mixed-integer solver "
        f"with {options.seconds:g} s for each row. Defences train at eps 0.5.",
        *(
            f"{cell.method} at eps {cell.eps:g}: CROWN is {'' if cell.share_solved == 1 else 'at least '}"
            f"{cell.crown:.2f} times as wide as the exact range ({cell.share_solved:.0%} of rows solved)."
            for cell in summary.itertuples()
        ),
    ]
