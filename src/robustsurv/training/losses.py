"""The losses of one batch and their gradient, which is written out where network and objective allow it."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from robustsurv.attacks.ascent import ascend, follow
from robustsurv.bounds.network import MLP, Network, NetworkLayout
from robustsurv.bounds.region import Region
from robustsurv.bounds.trainable import BoundsPass, Gradient, Pass, is_fixed_box, unwatched
from robustsurv.survival.batch import Batch
from robustsurv.training.objective import ClosedForm, Objective

Evaluate = Callable[[Sequence[Tensor], bool], tuple[Tensor, list[Tensor]]]


class LossTerm(NamedTuple):
    """The way back from a loss to the weights: a pass, and the loss's gradient by that pass's ends."""

    forward: Pass | BoundsPass
    slopes: list[Tensor]

    def gradient(self) -> Gradient:
        with unwatched(self.slopes[0]):
            return self.forward.backward(self.slopes)


def terms_of(loss: Tensor) -> list[LossTerm]:
    """Those whose mean is `loss`. None unless it is written out, and nothing has been done to it since."""
    step: Any = loss.grad_fn
    if step is None:
        return getattr(loss, "terms", [])
    return [_Followed.term_of(step)] if hasattr(step, "term") else step.metadata.get("terms", [])


def mean_loss(first: Tensor, second: Tensor) -> Tensor:
    """It is written out if both are."""
    mean, terms = (first + second) / 2, (terms_of(first), terms_of(second))
    if len(terms[0]) == len(terms[1]) == 1:
        notes: Any = vars(mean) if mean.grad_fn is None else mean.grad_fn.metadata
        notes["terms"] = [*terms[0], *terms[1]]
    return mean


class Losses:
    """Each has the shape (stack,), and autograd can follow it.

    Attributes:
        mlp: The network, if a `Pass` can go through it.
        form: The objective's closed form, if it has one and there is an `mlp`.
    """

    def __init__(self, network: Network, objective: Objective, batch: Batch) -> None:
        self.network, self.objective, self.batch = network, objective, batch
        self.mlp = network if type(network) is MLP and not network.activations else None
        self.form = objective.closed_form(network.shared.detach(), batch) if self.mlp else None
        self._latest: tuple[Tensor, LossTerm | None] | None = None

    def at(self, x: Tensor) -> Tensor:
        """The loss with the inputs `x`."""
        if not (self.mlp and self.form) or x.requires_grad or self.mlp.shared.numel():
            return self.objective.loss(self.network(x), self.network.shared, self.batch)
        loss = _loss(self.mlp, partial(Pass, self.mlp, x), self.form.evaluate, x)
        self._latest = x, next(iter(terms_of(loss)), None)
        return loss

    def form_on(self, region: Region) -> ClosedForm | None:
        """The `form`, if `bound` can take this region."""
        return self.form if is_fixed_box(region) and not self.network.shared.numel() else None

    def bound(
        self, regions: Sequence[Region], evaluate: Evaluate, crown: bool = False, ibp: bool = False
    ) -> Tensor:
        """What `evaluate` makes of the ends of a `BoundsPass`, with one region's rows after another's."""
        assert self.mlp is not None
        first = regions[0]
        if len(regions) > 1:
            centre = torch.cat([each.centre for each in regions], 1)
            radius = torch.cat([each.radius for each in regions], 1)
        elif first.below is first.above and first.below.stride(1) == 0:  # one radius serves all rows
            centre, radius = first.x, first.below[:, :1]
        else:
            centre, radius = first.centre, first.radius
        return _loss(self.mlp, partial(BoundsPass, self.mlp, centre, radius, crown, ibp), evaluate, centre)

    def attack(self, region: Region, steps: int) -> Tensor:
        """The inputs after `steps` signed steps up the loss."""
        mlp, form = self.mlp, self.form
        if not (mlp and form):
            frozen = self.network.detach()
            return ascend(lambda x: self.objective.loss(frozen(x), frozen.shared, self.batch), region, steps)
        known, term = self._latest or (None, None)

        def gradient(x: Tensor) -> Tensor:
            # An attack starts at the clean rows, whose loss has just been taken.
            if x is known and term and isinstance(term.forward, Pass):
                return term.forward.by_input(*term.slopes)
            forward = Pass(mlp, x)
            return forward.by_input(form.gradient(*forward.ends))

        if region.switches:
            with torch.no_grad():
                return follow(gradient, region, steps)
        with unwatched(region.x):
            # A region of its own, as it keeps what it works out. It is laid out as the gradients are.
            x, below, above = (part.mT.contiguous().mT for part in (region.x, region.below, region.above))
            known = x if known is region.x else None
            found = follow(gradient, Region(x, below, above), steps)
        return found.clone()


def _loss(network: MLP, forward: Callable[[], Pass | BoundsPass], evaluate: Evaluate, x: Tensor) -> Tensor:
    """In inference mode, where a whole step is written out, the loss carries its term without autograd."""
    if torch.is_inference_mode_enabled():
        way = forward()
        total, slopes = evaluate(way.ends, True)
        vars(total)["terms"] = [LossTerm(way, slopes)]
        return total
    differentiate = torch.is_grad_enabled()
    with unwatched(network.shared):
        way = forward()
        total, slopes = evaluate(way.ends, differentiate)
    if not differentiate:
        return total.clone()
    return _Followed.apply((total, LossTerm(way, slopes)), x, *network.tensors)


class _Followed(torch.autograd.Function):
    """A loss with its `LossTerm` as one step of autograd, so that a defence may do with it what it likes."""

    @staticmethod
    def forward(context: Any, loss: tuple[Tensor, LossTerm], x: Tensor, *_: Tensor) -> Tensor:
        total, context.term = loss
        context.save_for_backward(x)
        return total.clone()

    @staticmethod
    def backward(context: Any, by_total: Tensor) -> tuple[Tensor | None, ...]:
        by_total = by_total.view(-1, 1, 1)
        return None, None, *(part * by_total for part in _Followed.term_of(context).gradient().tensors())

    @staticmethod
    def term_of(context: Any) -> LossTerm:
        _ = context.saved_tensors  # autograd refuses here if the inputs have been changed in place
        return context.term


class Differentiable:
    """Reads flat parameters, which the optimiser changes in place, as a network that autograd follows.

    A network that can is cut out of them once, as leaves that share their memory, which spares every step a
    graph of views. Any other is read anew at each step.
    """

    def __init__(self, layout: NetworkLayout, parameters: Tensor) -> None:
        parameters = parameters.detach().requires_grad_()
        self.network: Callable[[], Network] = lambda: layout(parameters)
        self.leaves = [parameters]
        self.ones = parameters.new_ones(len(parameters))
        self._cut = layout(parameters.detach())
        if cut := self._cut.on_leaves():
            self._cut, self.leaves = cut
            self.network = lambda: cut[0]

    def gradient(self, losses: Sequence[Tensor], shares: Sequence[Tensor] = ()) -> Tensor:
        """Of each network's own loss, in the shape of the parameters.

        Two `losses` are weighed by their `shares`, which have the shape (stack,) and add up to 1.
        """
        written = list(map(self.terms, losses))
        if all(len(terms) == 1 for terms in written):  # the usual case, in the fewest operations
            first, *rest = (term.gradient().flat() for (term,) in written)
            return first.lerp(rest[0], shares[1].unsqueeze(1)) if rest else first
        parts: list[Tensor] = []
        followed: list[tuple[Tensor, Tensor]] = []
        for loss, terms, share in zip(losses, written, shares if losses[1:] else [self.ones], strict=True):
            if terms:
                each = share.unsqueeze(1) / len(terms)
                parts.append(reduce(torch.add, (term.gradient().flat() * each for term in terms)))
            elif loss.requires_grad or not (parts or followed):  # a defence's loss may be a constant
                followed.append((loss, share))
        if followed:
            outputs, weights = zip(*followed, strict=True)
            pieces = torch.autograd.grad(outputs, self.leaves, weights, materialize_grads=True)
            parts.append(torch.cat([piece.reshape(len(self.ones), -1) for piece in pieces], 1))
        return reduce(torch.add, parts)

    def terms(self, loss: Tensor) -> list[LossTerm]:
        """Those of a loss that is written out for this network."""
        terms = terms_of(loss)
        return terms if all(term.forward.network is self._cut for term in terms) else []
