"""Training against ten signed gradient steps from the clean point (Madry et al., 2018)."""

from robustsurv.training.step import Defence

pgd = Defence(lambda step: step.loss(step.attack(steps=10)))
