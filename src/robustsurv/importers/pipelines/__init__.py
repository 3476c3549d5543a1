"""Pipelines of scikit-learn, as formulas of the raw columns, and the models that end them."""
