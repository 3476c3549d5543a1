"""A user's estimator, module or function as a model to fit. No built-in model imports this folder."""
