"""Deep Survival Machines: a mixture of Weibull or log-normal distributions."""
