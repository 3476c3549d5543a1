"""Gradient-boosted trees on Cox's partial likelihood, with their bounds."""
