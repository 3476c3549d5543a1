"""Deep Cox Mixtures: a mixture of Cox models, each with a baseline of its own."""
