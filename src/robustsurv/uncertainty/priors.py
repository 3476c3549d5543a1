"""The distribution of error-free values, from that of readings whose noise is known."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr, ndtr

from robustsurv.outcomes import Array
from robustsurv.uncertainty.errors import NormalMixture

_MOST_COMPONENTS, _MOST_STEPS = 5, 150
# Noise is taken to make up at most this share of the readings' variance.
MOST_NOISE = 0.95
# No component is narrower than this share of the noise, which hides any finer detail.
_FINEST = 0.15
# A step that gains less log-likelihood than this is the last.
_SETTLED = 0.01
# Assumed noise is halved, so many times at most, while that gains this log-likelihood and this much per row.
_HALVINGS, _CLEAR_GAIN, _GAIN_PER_ROW = 3, 3.0, 0.005


# A page asks for each input's dozens of times, with other rows and other sizes of the error at hand.
@lru_cache(maxsize=256)
def deconvolved(
    values: tuple[float, ...],
    counts: tuple[float, ...],
    noise: NormalMixture | None,
    normal: bool,
    limits: tuple[float, float],
    assumed: bool,
) -> NormalMixture:
    """The mixture that, with the `noise` added, best explains so many readings around each of the `values`.

    It is fitted by expectation-maximisation, as in the extreme deconvolution of Bovy, Hogg and Roweis. Its
    components are as many as the Bayesian information criterion allows, so normal readings give one.

    Args:
        values: At least two, rising. Each stands for readings that are spread evenly up to its neighbours'.
        normal: Whether to take one component anyway.
        limits: Of an error-free value. A reading at one of them is censored: its noise may have gone beyond.
        assumed: Whether the readings are only taken to have had this noise. If they crowd closer than it
            allows, as at the low end of a skewed column, they had less. The mixture would be a false spike.
    """
    points = np.array(values), np.array(counts)
    cost, mixture = _best_fit(*points, noise, normal, limits)
    for _ in range(_HALVINGS * assumed):
        # Less noise fits better only where a component would like to be narrower than it can.
        if noise is None or min(mixture.deviations) > 2 * _FINEST * noise.deviation:
            break
        noise = noise.scaled(0.5)
        lower, smoother = _best_fit(*points, noise, normal, limits)
        if cost - lower < _CLEAR_GAIN + _GAIN_PER_ROW * sum(counts):
            break
        cost, mixture = lower, smoother
    return mixture


def _best_fit(
    values: Array, counts: Array, noise: NormalMixture | None, normal: bool, limits: tuple[float, float]
) -> tuple[float, NormalMixture]:
    """With half its Bayesian information criterion."""
    rows = counts.sum()
    centre = counts @ values / rows
    blur = np.gradient(values) ** 2 / 12
    variance = counts @ ((values - centre) ** 2 + blur) / rows
    noise_weights, _, noise_deviations = (noise or NormalMixture((0.0,))).parts
    noise_variances = noise_deviations**2
    if (total := noise_weights @ noise_variances) > MOST_NOISE * variance:
        noise_variances, total = noise_variances * MOST_NOISE * variance / total, MOST_NOISE * variance

    # Each with its place among the values, and the sign of its tail.
    piles = [(0, -1)] * int(values[0] <= limits[0]) + [(-1, 1)] * int(values[-1] >= limits[1])
    reach = np.abs(np.gradient(values)) / 2

    def fitted(count: int) -> tuple[float, NormalMixture]:
        weights = np.full(count, 1 / count)
        means = np.interp((np.arange(count) + 0.5) / count, (counts.cumsum() - counts / 2) / rows, values)
        means = centre + (means - means.mean()) * math.sqrt(1 - total / variance)
        variances, last = (variance - total) / count * np.arange(1, count + 1) / count, -np.inf
        for _ in range(_MOST_STEPS):
            # The axes are the values, the components and those of the noise.
            both, apart = variances[:, None] + noise_variances, (values[:, None] - means)[..., None]
            squares = apart**2 + blur[:, None, None]
            chances = np.exp(-squares / both / 2) / np.sqrt(2 * np.pi * both)
            apart, squares = (np.broadcast_to(each, chances.shape).copy() for each in (apart, squares))
            for at, sign in piles:  # the mass and the moments of a normal tail
                edge = (sign * apart[at] - reach[at]) / np.sqrt(both)
                ratio = np.exp(-(edge**2) / 2 - log_ndtr(-edge)) / math.sqrt(2 * np.pi)
                chances[at], apart[at] = ndtr(-edge), sign * np.sqrt(both) * ratio
                squares[at] = both * (1 + edge * ratio)
            chances = np.outer(weights, noise_weights) * chances + 1e-300
            density = chances.sum(axis=(1, 2))
            if (likelihood := counts @ np.log(density)) - last < _SETTLED:
                break
            last, held, gain = (
                likelihood,
                chances * (counts / density)[:, None, None],
                variances[:, None] / both,
            )
            sizes = held.sum(axis=(0, 2)).clip(min=1e-9)
            moves = (held * gain * apart).sum(axis=(0, 2)) / sizes
            second = (held * (gain**2 * squares + gain * noise_variances)).sum(axis=(0, 2)) / sizes
            weights, moved = sizes / sizes.sum(), np.clip(means + moves, *limits) - means
            means += moved
            variances = (second - 2 * moves * moved + moved**2).clip(
                min=max(_FINEST**2 * total, 1e-8 * variance)
            )
        mixture = NormalMixture(*(tuple(each.tolist()) for each in (np.sqrt(variances), weights, means)))
        return 1.5 * count * math.log(rows) - likelihood, mixture

    fits = [fitted(1)]
    while not normal and len(fits) < min(_MOST_COMPONENTS, len(values)):
        fits.append(fitted(len(fits) + 1))
        if fits[-1][0] > fits[-2][0]:
            break
    return min(fits, key=lambda fit: fit[0])
