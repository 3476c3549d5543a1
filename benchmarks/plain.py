"""The SAWAR paper's five training methods as one would first write them: one model, autograd, torch's Adam.

The losses are robustsurv's own, closed form included, so the difference in time is the engineering alone.
auto_LiRPA's Python 3.10 imports this too.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

SLOPE = 0.01
EPS = 0.5
ROBUST_WEIGHT = 0.1


def network(inputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 50), nn.LeakyReLU(SLOPE), nn.Linear(50, 50), nn.LeakyReLU(SLOPE), nn.Linear(50, 1)
    )


def ranking(earlier: Tensor, later: Tensor, time: Tensor, event: Tensor) -> Tensor:
    """Every argument has the shape (rows, 1)."""
    own, others = torch.exp(-time * earlier.exp()), torch.exp(-time * later.exp().T)
    return (event * (time < time.T) * torch.exp(own - others)).sum() / len(time)


def loss(model: nn.Sequential, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
    g = model(x)
    return (time * g.exp() - event * g).sum() + ranking(g, g, time, event)


def noise(model: nn.Sequential, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
    return loss(model, x + (EPS**0.5 * torch.randn_like(x)).clamp(-EPS, EPS), time, event)


def pgd(model: nn.Sequential, x: Tensor, time: Tensor, event: Tensor, steps: int = 10) -> Tensor:
    shift = torch.zeros_like(x)
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(loss(model, x + shift.requires_grad_(), time, event), shift)
        shift = (shift.detach() + EPS / steps * gradient.sign()).clamp(-EPS, EPS)
    return loss(model, x + shift, time, event)


def fgsm(model: nn.Sequential, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
    return pgd(model, x, time, event, steps=1)


def sawar(model: nn.Sequential, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
    return worst_loss(*crown_ibp(model, x), time, event)


def worst_loss(lower: Tensor, upper: Tensor, time: Tensor, event: Tensor) -> Tensor:
    """The closed form: the largest `loss` of any log-hazards between these ends."""
    worst = torch.maximum(*(time * g.exp() - event * g for g in (lower, upper)))
    return worst.sum() + ranking(lower, upper, time, event)


def crown_ibp(model: nn.Sequential, x: Tensor) -> tuple[Tensor, Tensor]:
    *hidden, last = model[::2]
    centre, radius, lines = x, torch.full_like(x, EPS), []
    for layer in hidden:
        centre, radius = layer(centre), radius @ layer.weight.abs().T
        low, high = centre - radius, centre + radius
        below, above = (-low).relu(), high.relu()
        chord = SLOPE + (1 - SLOPE) * above / (above + below)
        lines.append((torch.where(chord > 0.5, 1.0, SLOPE), chord, (chord - SLOPE) * below))
        low, high = (nn.functional.leaky_relu(end, SLOPE) for end in (low, high))
        centre, radius = (high + low) / 2, (high - low) / 2

    def highest(slopes: Tensor, constant: Tensor) -> Tensor:
        for layer, (under, over, intercept) in zip(hidden[::-1], lines[::-1], strict=True):
            constant = constant + (slopes.relu() * intercept).sum(1, keepdim=True)
            slopes = slopes * torch.where(slopes > 0, over, under)
            constant, slopes = constant + slopes @ layer.bias[:, None], slopes @ layer.weight
        return constant + (slopes * x + EPS * slopes.abs()).sum(1, keepdim=True)

    return -highest(-last.weight, -last.bias), highest(last.weight, last.bias)


METHODS = {"baseline": None, "noise": noise, "fgsm": fgsm, "pgd": pgd, "sawar": sawar}


def trainer(method: str, columns: list[Tensor], size: int) -> Callable[[int], None]:
    """A function that takes so many steps on `columns`: x, time and event."""
    torch.manual_seed(0)
    model, robust = network(columns[0].shape[1]), METHODS[method]
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)

    def train(steps: int) -> None:
        for index in torch.randperm(len(columns[0])).split(size)[:steps]:
            batch = [column[index] for column in columns]
            objective = loss(model, *batch)
            if robust:
                objective = (1 - ROBUST_WEIGHT) * objective + ROBUST_WEIGHT * robust(model, *batch)
            optimiser.zero_grad()
            objective.backward()
            optimiser.step()

    return train
