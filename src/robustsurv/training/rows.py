"""Several splits' rows, padded to one shape and dealt out in batches."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.categories import LevelEncoding, Switches
from robustsurv.bounds.region import Region
from robustsurv.data.moves import LevelColumns, Moves
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.batch import Batch, BatchRiskSets

Dealt = tuple[Tensor, Batch, Region | None]
# A batch that is kept also keeps its array of pairs. This many take 16 MB.
_MOST_KEPT_PAIRS = 2**22


@dataclass(frozen=True)
class Rows:
    """One split's encoded rows. Times are positive and on the model's scale. `moves` is for defences."""

    x: Array
    outcomes: Outcomes
    weight: Array
    moves: Moves | None = None


class Stack:
    """Every split is padded with rows of weight 0 and columns of 0, and has at least one such row."""

    def __init__(self, splits: Sequence[Rows], device: torch.device) -> None:
        self.device = device
        self.sizes = np.array([len(rows.x) for rows in splits])
        self.widths = [rows.x.shape[-1] for rows in splits]
        self.length = int(self.sizes.max()) + 1
        self.x = self._pad([rows.x for rows in splits])
        self.outcomes = Batch(
            self._pad([rows.outcomes.time for rows in splits], fill=1),
            self._pad([rows.outcomes.event for rows in splits]),
            self._pad([rows.weight for rows in splits]),
        )
        self.censored = np.ones((len(splits), self.length), dtype=bool)
        for censored, rows in zip(self.censored, splits, strict=True):
            # A sequence has an outcome for each visit.
            censored[: len(rows.x)] = ~rows.outcomes.event.reshape(len(rows.x), -1).any(1)
        self.columns = [self.x, self.outcomes.time, self.outcomes.event, self.outcomes.weight]
        self.switches: Switches | None = None
        self._kept: list[Dealt] = []
        moves = [rows.moves for rows in splits if rows.moves is not None]
        # Where all rows move alike and as far either way, one row stands for them, and nothing is dealt.
        self.ball: Tensor | None = None
        if moves and all(map(_is_ball, moves)):
            self.ball = self._pad([m.below[:1] for m in moves], length=1)
        elif moves:
            self.columns += [self._pad([m.below for m in moves]), self._pad([m.above for m in moves])]
        if any(m.levels for m in moves):
            self.switches = self._stack_switches(moves)
            self.columns += [self.switches.uncounted, self.switches.counted]

    def members(self, members: Array) -> "Stack":
        """These splits alone, padded as before."""
        chosen, index = copy.copy(self), torch.from_numpy(members).to(self.device)
        chosen.sizes, chosen.widths = self.sizes[members], [self.widths[member] for member in members]
        chosen.censored, chosen._kept = self.censored[members], []
        chosen.columns = [column[index] for column in self.columns]
        chosen.x, chosen.outcomes = chosen.columns[0], Batch(*chosen.columns[1:4])
        if self.ball is not None:
            chosen.ball = self.ball[index]
        if self.switches is not None:
            uncounted, counted = chosen.columns[-2:]
            chosen.switches = replace(
                self.switches,
                uncounted=uncounted,
                counted=counted,
                encoding=self.switches.encoding.members(index),
            )
        return chosen

    def batches(self, size: int, generators: Sequence[np.random.Generator], regions: bool) -> Iterator[Dealt]:
        """One pass over the rows, shuffled by each seed's own generator. Regions cost time to deal."""
        return self._deal(self._shuffled(size, generators), regions)

    def same_batches(self, size: int, seeds: Sequence[int], regions: bool, together: int) -> Iterable[Dealt]:
        """The same at every call, for which the arguments must stay the same too.

        They are shuffled, as a table that is sorted by time would leave a batch few comparable pairs. Up to
        `together` of them come as one, each after the other along the axis of the stack.
        """
        if not self._kept:
            order = self._shuffled(size, [np.random.default_rng([seed, 4]) for seed in seeds])
            parts = (order[step : step + together] for step in range(0, len(order), together))
            batches = (dealt for part in parts for dealt in self._deal(part.reshape(1, -1, size), regions))
            if len(self.sizes) * self.length * size > _MOST_KEPT_PAIRS:
                return batches
            self._kept = list(batches)
        return self._kept

    def _shuffled(self, size: int, generators: Sequence[np.random.Generator]) -> Array:
        """Each batch's places among the rows of all splits, shape (steps, stack, size)."""
        steps = math.ceil(self.sizes.max() / size)
        order = np.full((len(self.sizes), steps * size), self.length - 1)
        for member, rows in enumerate(self.sizes):
            order[member, :rows] = generators[member].permutation(rows)
        order += self.length * np.arange(len(order))[:, None]
        return order.reshape(-1, steps, size).swapaxes(0, 1)

    def _deal(self, order: Array, regions: bool) -> Iterator[Dealt]:
        """The second axis of `order` may run through the splits several times."""
        index = torch.from_numpy(order.flatten()).to(self.device)
        columns = self.columns if regions else self.columns[:4]
        dealt = [c.flatten(0, 1).index_select(0, index).unflatten(0, order.shape) for c in columns]
        events, sets = self._events(order), cache(partial(_risk_sets, *dealt[1:4]))
        ball, switches = self.ball, self.switches
        if order.shape[1] > len(self.sizes):
            owners = torch.arange(order.shape[1], device=self.device) % len(self.sizes)
            ball = None if ball is None else ball[owners]
            switches = switches and replace(switches, encoding=switches.encoding.members(owners))
        radius = ball.expand_as(dealt[0][0]) if regions and ball is not None else None
        for step, (x, time, event, weight, *moves) in enumerate(zip(*dealt, strict=True)):
            region = None
            if radius is not None:
                region = Region(x, radius, radius)
            elif moves:
                own = switches and replace(switches, uncounted=moves[2], counted=moves[3])
                region = Region(x, moves[0], moves[1], own)
            yield x, Batch(time, event, weight, events[step], sets=partial(_at_step, sets, step)), region

    def _events(self, order: Array) -> list[Tensor]:
        """The positions of each batch's event rows. The host counts them, so that no device is waited for."""
        censored = self.censored.ravel()[order]
        positions = torch.from_numpy(censored.argsort(axis=2, kind="stable")).to(self.device)
        # Whole vector registers: a neighbour's extra events then only add zeros to each sum.
        counts = 16 * ((~censored).sum(2).max(1) // 16 + 1)
        return [positions[step, :, :count] for step, count in enumerate(counts.tolist())]

    def _pad(self, arrays: Sequence[Array], fill: float = 0, length: int | None = None) -> Tensor:
        trailing = np.max([array.shape for array in arrays], axis=0)[1:]
        padded = np.full((len(arrays), length or self.length, *trailing), fill, dtype=np.float32)
        for member, array in zip(padded, arrays, strict=True):
            member[tuple(map(slice, array.shape))] = array
        return torch.from_numpy(padded).to(self.device)

    def _stack_switches(self, moves: Sequence[Moves]) -> Switches:
        width = max(self.widths)

        def stacked(name: str, absent: tuple[int, ...], length: int | None) -> Tensor:
            arrays = [attrgetter(name)(m.levels) if m.levels else np.zeros(absent) for m in moves]
            return self._pad([*arrays, np.zeros(absent)], length=length)[:-1]

        uncounted, counted = (stacked(name, (0, width), None) for name in ("uncounted", "counted"))
        tables = {name: stacked(f"encoding.{name}", (0,), width) for name in LevelColumns._fields}
        tables |= {name: tables[name].long() for name in ("variable", "owner", "number_column")}
        encoding = LevelEncoding(**tables, variables=int(tables["variable"].max()) + 1)
        budget = max(m.levels.budget for m in moves if m.levels)
        return Switches(uncounted, counted, encoding, budget, uncounted.new_ones(1, 1, 1))


def _is_ball(moves: Moves) -> bool:
    return not moves.levels and all((side == moves.below[:1]).all() for side in (moves.below, moves.above))


def _risk_sets(*outcomes: Tensor) -> list[BatchRiskSets]:
    """Of all of an epoch's batches at once, from outcomes of the shape (steps, stack, rows)."""
    whole = BatchRiskSets.of(Batch(*(column.flatten(0, 1) for column in outcomes)))
    return list(map(BatchRiskSets, *(part.split(outcomes[0].shape[1]) for part in whole)))


def _at_step(sets: Callable[[], list[BatchRiskSets]], step: int) -> BatchRiskSets:
    return sets()[step]
