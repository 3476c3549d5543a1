"""A user's torch modules: trained ones for `from_torch`, and untrained ones for `TorchModel`."""
