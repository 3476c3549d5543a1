"""Time each gradient that is written out by hand, alone, beside autograd on its plain formula.

Run as ``OMP_NUM_THREADS=1 python benchmarks/gradients.py``. Both sides take five seeds at once, with 20
columns and two hidden layers of 50. The command stops unless their gradients agree.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from timing import cpu_seconds, hardware, print_table
from torch import Tensor

from robustsurv.bounds.crown import back_substitute, crown_ibp, relax
from robustsurv.bounds.ibp import ibp, layer_intervals
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP, Layout, keep_freed_memory
from robustsurv.bounds.region import Region
from robustsurv.bounds.trainable import BoundsPass, Pass
from robustsurv.outcomes import Outcomes
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import CoxLoss
from robustsurv.training.defences.sawar_chord import chord_nll
from robustsurv.training.defences.separation import separation_loss, written_out
from robustsurv.training.losses import Evaluate
from robustsurv.training.parametric import ExponentialLoss, SawarForm, nll, ranking, worst_nll
from robustsurv.training.partial_likelihood import PartialLikelihood, partial_nll
from robustsurv.training.step import Step

SEEDS, COLUMNS, BATCH_SIZES = 5, 20, (16, 128)
ROUNDS, CALLS = 15, 10

Side = Callable[[], Sequence[Tensor]]
Case = tuple[str, Side, Side]


def by_hand(side: Side) -> Side:
    """In inference mode, as training runs it."""
    return torch.inference_mode()(side)


def by_autograd(outputs: Callable[[], Sequence[Tensor]], inputs: Sequence[Tensor]) -> Side:
    """The gradient of the sum of all `outputs`."""

    def side() -> Sequence[Tensor]:
        found = outputs()
        return torch.autograd.grad(found, inputs, [torch.ones_like(each) for each in found])

    return side


def network_cases(network: MLP, region: Region) -> Iterator[Case]:
    weights, depth, ones = network.tensors, len(network.layers), torch.ones(SEEDS, 1, region.x.shape[1])
    x, frozen = region.x.clone().requires_grad_(), network.detach()

    def plain(crown: bool, interval: bool) -> list[Tensor]:
        layers = layer_intervals(network, region, depth if interval else depth - 1)
        lines = [relax(each, network.slope) for each in layers[: depth - 1]] if crown else []
        inner = back_substitute(network.layers, lines, region) if crown else []
        return [*inner, *(layers[-1] if interval else [])]

    def bounds(crown: bool, interval: bool) -> list[Tensor]:
        way = BoundsPass(network, region.centre, region.radius, crown, interval)
        return way.backward([ones] * len(way.ends)).tensors()

    yield (
        "The network, by its weights",
        by_hand(lambda: Pass(network, region.x).backward([ones]).tensors()),
        by_autograd(lambda: [network(region.x)], weights),
    )
    yield (
        "The network, by its inputs",
        by_hand(lambda: [Pass(network, region.x).by_input(ones)]),
        by_autograd(lambda: [frozen(x)], [x]),
    )
    for name, *kinds in (("IBP", False, True), ("CROWN-IBP", True, False), ("Both bounds", True, True)):
        yield name, by_hand(partial(bounds, *kinds)), by_autograd(partial(plain, *kinds), weights)
    for name, bounder in (("IBP", ibp), ("CROWN-IBP", crown_ibp)):
        sides = partial(bounder, network, region), partial(plain, bounder is crown_ibp, bounder is ibp)
        yield f"{name}, as one step of autograd", *(by_autograd(side, weights) for side in sides)


def loss_cases(network: MLP, region: Region, batch: Batch) -> Iterator[Case]:
    time, event, shared = batch.time, batch.event, network.shared
    # An inner interval, and then an outer one.
    ends = [(torch.randn_like(time) / 20 + shift).requires_grad_() for shift in (-0.3, 0.3, -0.6, 0.6)]
    inner, outer, objective = Interval(*ends[:2]), Interval(*ends[2:]), ExponentialLoss()
    form, cox = partial(SawarForm, time, batch, 1), partial(PartialLikelihood().closed_form, shared, batch)
    step = Step(network, objective, batch, region, partial(torch.randn_like, region.x))

    def written(evaluate: Callable[[], Evaluate], at: Sequence[Tensor]) -> Side:
        rows_last = [end.detach().unsqueeze(1) for end in at]
        return by_hand(lambda: evaluate()(rows_last, True)[1])

    def sawar(rows: Callable[[], Tensor], count: int) -> Side:
        def loss() -> list[Tensor]:
            pairs = ranking(ends[0], ends[min(count - 1, 1)], time, batch) / time.shape[1]
            return [(batch.weight * rows()).sum(1) + pairs]

        return by_autograd(loss, ends[:count])

    joined = [torch.cat(pair, 1).detach().requires_grad_() for pair in zip(outer, inner, strict=True)]

    def separation() -> list[Tensor]:
        halves = zip(*(end.unsqueeze(2).chunk(2, dim=1) for end in joined), strict=True)
        return [separation_loss(step, *(Interval(*half) for half in halves))]

    clean = sawar(partial(nll, ends[0], time, event), 1)
    yield "The SAWAR loss", written(lambda: form().evaluate, ends[:1]), clean
    followed = by_autograd(lambda: [objective.loss(ends[0].unsqueeze(2), shared, batch)], ends[:1])
    yield "The SAWAR loss, as one step of autograd", followed, clean
    worst, chord = partial(worst_nll, inner, time, event), partial(chord_nll, inner, outer, time, event)
    yield "Its bound", written(lambda: form().evaluate, inner), sawar(worst, 2)
    yield "Its bound by the chord", written(lambda: form().chord, ends), sawar(chord, 4)
    yield (
        "`separation`'s loss",
        written(lambda: partial(written_out, form(), batch), joined),
        by_autograd(separation, joined),
    )
    yield (
        "The partial likelihood of a batch",
        written(lambda: cox().evaluate, ends[:1]),
        by_autograd(lambda: [partial_nll(ends[0], ends[0], batch)], ends[:1]),
    )
    # Boosting and the additive model take all rows at once, which here are those of all the seeds.
    whole = Batch(*(column.double().view(1, -1) for column in (time, event, batch.weight)))
    g = ends[0].detach().double().view(1, -1).requires_grad_()
    cohort = CoxLoss(Outcomes(whole.time[0].numpy(), whole.event[0].numpy() > 0), np.ones(g.numel()), "efron")
    yield (
        "The partial likelihood of a cohort",
        lambda: [torch.from_numpy(cohort.derivatives(g.detach()[0].numpy())[0])],
        by_autograd(lambda: [partial_nll(g, g, whole)], [g]),
    )


def cases(rows: int) -> Iterator[Case]:
    layout, generator = Layout((COLUMNS, 50, 50, 1), shared=0), torch.manual_seed(0)
    initial = [layout.initial(COLUMNS, torch.zeros(1), torch.zeros(0), generator) for _ in range(SEEDS)]
    network, _ = layout(torch.stack(initial)).on_leaves()
    x, event = torch.randn(SEEDS, rows, COLUMNS), (torch.arange(rows) < 0.75 * rows).expand(SEEDS, -1).float()
    region = Region(x, torch.full_like(x, 0.5), torch.full_like(x, 0.5))
    earlier = torch.arange(int(event[0].sum())).expand(SEEDS, -1)
    batch = Batch(torch.rand(SEEDS, rows) + 0.01, event, torch.ones(SEEDS, rows), earlier)
    # What both sides share is made beforehand, and outside inference mode.
    _ = batch.pairs, batch.risk_sets, region.centre, region.radius
    yield from network_cases(network, region)
    yield from loss_cases(network, region, batch)


def compared(name: str, ours: Side, theirs: Side) -> list[str]:
    """The least time of each side, which take turns so that both meet the same load."""
    found, expected = (torch.cat([part.flatten() for part in side()]) for side in (ours, theirs))
    if (found - expected).norm() > 1e-3 * expected.norm():
        sys.exit(f"{name}: the two gradients differ, so their times cannot be compared.")
    rounds = [[cpu_seconds(side, CALLS) for side in (ours, theirs)] for _ in range(ROUNDS)]
    hand, autograd = np.min(rounds, axis=0)
    return [f"{hand * 1e6:.0f}", f"{autograd * 1e6:.0f}", f"{autograd / hand:.1f}"]


def main() -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    print(hardware())
    header = [
        f"{what}, batch {size}" for size in BATCH_SIZES for what in ("Our µs", "Autograd's µs", "Ratio")
    ]
    rows = (
        [same[0][0], *(cell for case in same for cell in compared(*case))]
        for same in zip(*map(cases, BATCH_SIZES), strict=True)
    )
    print_table("A value and its gradient, by hand and by autograd", ["Gradient of", *header], rows)


if __name__ == "__main__":
    main()
