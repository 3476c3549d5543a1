"""A user's estimator or torch module as a model of ours. No built-in model imports this folder."""
