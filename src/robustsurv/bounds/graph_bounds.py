"""IBP, CROWN-IBP and CROWN through a `Graph`. Autograd can follow all of them.

A backward pass holds, for each value, the slopes of the functions that it bounds. It takes the steps from the
last to the first, so a value that several steps read has all their slopes added up before it is relaxed.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from robustsurv.bounds.graph import (
    Activate,
    Graph,
    Linear,
    Node,
    Product,
    Scale,
    Sum,
    ancestors,
    dot,
    pruned,
    widened,
)
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import keep_freed_memory
from robustsurv.bounds.region import Region
from robustsurv.bounds.relaxation import (
    Relaxation,
    enclose,
    parallel_lines,
    relax,
    relax_product,
    relax_square,
)
from robustsurv.bounds.trainable_graph import is_written_out, trainable_bounds

# The steps of which a backward pass can say more than their sources' intervals do.
MIXING = Linear, Sum, Product
# Maps a step's value and the slopes for it to the slopes for its sources and a constant, or to None to stop.
_Substitution = Callable[[int, Tensor], tuple[Sequence[Tensor], Tensor | None] | None]


def graph_intervals(graph: Graph, region: Region, crown: bool, ibp: bool) -> list[Interval]:
    """CROWN-IBP's bounds, IBP's, or both in that order from one pass of intervals."""
    graph = merged(graph, region.x)
    if is_written_out(graph, region, crown):
        return trainable_bounds(graph, region, crown, ibp)
    bounds = _Bounds(graph, region)
    return ([bounds.over_intervals()] if crown else []) + ([bounds.by_intervals()] if ibp else [])


def graph_crown(graph: Graph, region: Region, tight: bool = False) -> Interval:
    """With `tight`, each value keeps the tighter of its backward pass and its interval.

    A narrower interval can make a neuron take a lower line that serves the output less well. So the result is
    then also kept within the plain one.
    """
    graph = merged(graph, region.x)
    plain = _Bounds(graph, region).by_backward_passes()
    return _Bounds(graph, region).by_both().intersect(_without_overflow(plain)) if tight else plain


def merged(graph: Graph, like: Tensor) -> Graph:
    """The same function, where a `Linear` takes in the affine steps between the input and itself.

    `Region.affine` is then exact for that part, which intervals of the single columns would not be. `like`
    is an input. Steps that the output does not read are left out.
    """
    nodes = pruned(graph.nodes, len(graph.nodes))
    # The values that are affine in the input, and those that it reaches past every `Linear`.
    affine, skips, merging = {0}, {0}, set()
    for value, node in enumerate(nodes, 1):
        if isinstance(node, Activate | Product) or (isinstance(node, Scale) and node.has_rows):
            continue
        if affine.issuperset(node.sources):
            affine.add(value)
        if isinstance(node, Linear):
            (source,) = node.sources
            if source and (source in affine or source in skips):
                merging.add(value)
        else:
            if not skips.isdisjoint(node.sources):
                skips.add(value)
            if isinstance(node, Sum) and value in affine:
                merging.add(value)
    graph = Graph(nodes, graph.shared)
    return _rewritten(graph, like, merging, affine | skips) if merging else graph


def _rewritten(graph: Graph, like: Tensor, merging: set[int], through: set[int]) -> Graph:
    """Each `merging` value as a sum of `Linear` steps, one for each value that it reads `through` others."""
    nodes, widths = graph.nodes, graph.widths(like.shape[2])

    def substitute(value: int, slopes: Tensor) -> tuple[Sequence[Tensor], Tensor | None] | None:
        return nodes[value - 1].backward(slopes, widths) if value in through else None

    steps: list[Node] = []
    places = [0]
    for value, node in enumerate(nodes, 1):
        if value in merging:
            slopes, bias = _substituted(nodes, *_start(nodes, value, widths[value], like), substitute)
            for read, weight in slopes.items():
                steps.append(Linear((places[read],), weight[:, 0].mT, bias))
                bias = torch.zeros_like(bias)
            if len(slopes) > 1:
                steps.append(Sum(tuple(range(len(steps) - len(slopes) + 1, len(steps) + 1))))
        else:
            steps.append(replace(node, sources=tuple(places[source] for source in node.sources)))
        places.append(len(steps))
    return Graph(pruned(steps, len(steps)), graph.shared)


def _start(nodes: Sequence[Node], value: int, width: int, like: Tensor) -> tuple[int, Tensor, Tensor]:
    """A value's neurons as linear functions: of which value, their slopes, and their constants."""
    if isinstance(node := nodes[value - 1], Linear):
        return node.sources[0], node.weight.mT[:, None], node.bias
    identity = torch.eye(width, dtype=like.dtype, device=like.device).expand(len(like), 1, width, width)
    return value, identity, like.new_zeros(len(like), 1, width)


def _substituted(
    nodes: Sequence[Node], start: int, slopes: Tensor, constant: Tensor, substitute: _Substitution
) -> tuple[dict[int, Tensor], Tensor]:
    """Linear functions of the value `start`, in terms of the input and of the values where it stops."""
    held = {start: slopes}
    for value in range(start, 0, -1):
        if value in held and (found := substitute(value, held[value])):
            del held[value]
            for source, part in zip(nodes[value - 1].sources, found[0], strict=False):
                held[source] = held[source] + part if source in held else part
            constant = constant if found[1] is None else constant + found[1]
    return held, constant


class _Bounds:
    """One `merged` graph over one region, with the intervals of its values that have been found so far."""

    def __init__(self, graph: Graph, region: Region) -> None:
        keep_freed_memory()
        self.nodes, self.widths, self.region = graph.nodes, graph.widths(region.x.shape[2]), region
        self.output = len(self.nodes)
        self.relaxed = [
            each for node in self.nodes if isinstance(node, Activate | Product) for each in node.sources
        ]
        self.intervals: dict[int, Interval] = {}
        self.lines: dict[int, Sequence[Relaxation]] = {}

    def by_intervals(self) -> Interval:
        self._propagate([self.output], self.intervals)
        return self.intervals[self.output]

    def over_intervals(self) -> Interval:
        self._propagate(self.relaxed, self.intervals)
        last: dict[int, Interval] = {}
        self._propagate([self.output], last, self._mixes)
        return last[self.output]

    def by_backward_passes(self) -> Interval:
        self._propagate([*self.relaxed, self.output], self.intervals, self._mixes)
        return self.intervals[self.output]

    def by_both(self) -> Interval:
        wanted = [*self.relaxed, self.output]
        passes = set(ancestors(self.nodes, wanted, lambda value: not self._mixes(value)))
        for value in ancestors(self.nodes, wanted, lambda value: not self._is_first(value)):
            found = self._image(value, self.intervals)
            if value in passes and self._mixes(value):
                found = _without_overflow(found).intersect(_without_overflow(self._backward(value)))
            self.intervals[value] = _without_overflow(found)
        return self.intervals[self.output]

    def _is_first(self, value: int) -> bool:
        """Whether it is a `Linear` of the input."""
        return value > 0 and isinstance(node := self.nodes[value - 1], Linear) and node.sources == (0,)

    def _mixes(self, value: int) -> bool:
        return value > 0 and isinstance(self.nodes[value - 1], MIXING) and not self._is_first(value)

    def _propagate(
        self, wanted: Iterable[int], known: dict[int, Interval], backward: Callable[[int], bool] | None = None
    ) -> None:
        """Add the `wanted` values to the `known`: by a pass where `backward` says so, else by intervals."""

        def reads(value: int) -> bool:
            return not (value in known or self._is_first(value) or (backward and backward(value)))

        for value in ancestors(self.nodes, wanted, reads):
            if value not in known:
                known[value] = (
                    self._backward(value) if backward and backward(value) else self._image(value, known)
                )

    def _image(self, value: int, known: dict[int, Interval]) -> Interval:
        if value == 0:
            return self.region.hull
        node = self.nodes[value - 1]
        if isinstance(node, Linear) and self._is_first(value):
            lower, upper = self.region.affine(widened(node.weight, node.bias)).rounded_outwards()
            return Interval(lower[..., : self.widths[value]], upper[..., : self.widths[value]])
        return node.image(*(known[source] for source in node.sources))

    def _backward(self, value: int) -> Interval:
        """A lower bound is minus the upper bound of the negated value, so one pass serves both."""
        start, slopes, constant = _start(self.nodes, value, self.widths[value], self.region.x)
        slopes, constant = torch.cat([-slopes, slopes], 2), torch.cat([-constant, constant], 2)
        held, constant = _substituted(self.nodes, start, slopes, constant, self._substitute)
        negated, upper = (self.region.maximum(held[0]) + constant).chunk(2, dim=2)
        return Interval(-negated, upper).rounded_outwards()

    def _substitute(self, value: int, slopes: Tensor) -> tuple[Sequence[Tensor], Tensor | None]:
        node = self.nodes[value - 1]
        if not isinstance(node, Activate | Product):
            return node.backward(slopes, self.widths)
        if value not in self.lines:
            self.lines[value] = _relaxations(node, [self.intervals[source] for source in node.sources])
        rising, lines = slopes.relu(), self.lines[value]
        falling, constant = slopes - rising, dot(rising, lines[0].intercept)
        if lines[0].lower_intercept is not None:
            constant = constant + dot(falling, lines[0].lower_intercept)
        return [
            torch.addcmul(rising * each.upper_slope, falling, each.lower_slope) for each in lines
        ], constant


def _relaxations(node: Activate | Product, intervals: Sequence[Interval]) -> Sequence[Relaxation]:
    """One for each distinct source. The first has the intercepts."""
    interval = intervals[0]
    if isinstance(node, Product):
        return [relax_square(interval)] if node.is_square else relax_product(*intervals)
    if node.activation.is_rectifier:
        return [relax(interval, node.activation.alpha)]
    trains = interval.lower.requires_grad or interval.lower.dtype != torch.float64
    return [(parallel_lines if trains else enclose)(interval, node.activation)]


def _without_overflow(interval: Interval) -> Interval:
    """An end that overflowed, whichever way, says nothing."""
    inf = torch.inf
    return Interval(interval.lower.nan_to_num(-inf, -inf, -inf), interval.upper.nan_to_num(inf, inf, inf))
