"""Cox's model with a formula: its `terms`, their `design` on the training rows, and the `fitted` model."""
