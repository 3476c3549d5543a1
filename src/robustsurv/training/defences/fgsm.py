"""Training against one signed gradient step (Goodfellow et al., 2015)."""

from robustsurv.training.step import Defence

fgsm = Defence(lambda step: step.loss(step.attack(steps=1)))
