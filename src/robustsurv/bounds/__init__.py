"""Guaranteed ranges of a model's outputs over a box of inputs."""
