"""Competing causes' probabilities for very many rows, from far fewer evaluations.

An incidence takes a sum over all steps of the hazards. But where each cause has a score and a link, it is a
smooth function of those few scores.
"""

from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import cast

import numpy as np
import torch

from robustsurv.outcomes import Array
from robustsurv.predictors.base import Linked, Predictor, tensor
from robustsurv.predictors.causes import Causes
from robustsurv.predictors.stratified import Stratified

_MOST_CAUSES = 3
# Between the points of the lattice, which is the same for all rows. Scores beyond its reach are cut off.
_STEP, _REACH = 0.25, 2**19


def has_few_scores(predictor: Predictor) -> bool:
    causes = predictor.predictors if isinstance(predictor, Causes) else ()
    return 0 < len(causes) <= _MOST_CAUSES and all(isinstance(each, Linked | Stratified) for each in causes)


def probabilities(predictor: Predictor, x: Array, times: Array, exact: bool) -> Array:
    """Of the event by each time, shape (rows, times), for a predictor that `has_few_scores`.

    They are cubic interpolations, to about 1e-5; or, if `exact`, those of each distinct row of scores.
    """
    causes = cast(Causes, predictor)
    if isinstance(first := causes.predictors[0], Stratified):
        stratum, found = first.strata.of(x), np.full((len(x), len(times)), np.nan)
        for own in np.unique(stratum[stratum >= 0]):
            links = [cast(Stratified, each).within(own) for each in causes.predictors]
            rows = stratum == own
            found[rows] = probabilities(replace(causes, predictors=links), x[rows], times, exact)
        return found
    scores = np.array([each.risk(torch.from_numpy(x)).numpy() for each in causes.predictors])
    if exact:
        distinct, place = np.unique(scores, axis=1, return_inverse=True)
        return _at_scores(causes, distinct, times)[place.ravel()]
    steps = (scores / _STEP).clip(-_REACH + 2, _REACH - 3)
    cells, shape = np.floor(steps), (2 * _REACH,) * len(scores)
    own, cell = np.unique(
        np.ravel_multi_index(tuple(cells.astype(int) + _REACH - 1), shape), return_inverse=True
    )
    corners = np.ravel_multi_index(tuple(np.transpose(list(product(range(4), repeat=len(shape))))), shape)
    points, point = np.unique(own[:, None] + corners, return_inverse=True)
    values = _at_scores(causes, (np.array(np.unravel_index(points, shape)) - _REACH) * _STEP, times)
    weights = reduce(lambda a, b: (a[:, None] * b).reshape(-1, len(x)), map(_weights, steps - cells))
    around = values[point.reshape(len(own), -1)]
    return np.transpose([np.einsum("kn,nk->n", weights, own[cell]) for own in around.transpose(2, 0, 1)])


def _at_scores(causes: Causes, scores: Array, times: Array) -> Array:
    links = (cast(Linked, each) for each in causes.predictors)
    hazards = [partial(link.hazard_at, tensor(own)) for link, own in zip(links, scores, strict=True)]
    return -np.expm1(-causes.combined(hazards, scores.shape[1], tensor(times)).numpy())


def _weights(t: Array) -> Array:
    """Lagrange's, of the points at -1, 0, 1 and 2, for places from 0 to 1."""
    outer, inner = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
    return np.array([outer * (2 - t), inner * (t - 1), -inner * t, outer * (t + 1)])
