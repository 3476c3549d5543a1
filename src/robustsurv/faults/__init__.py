"""Faults that records have by chance, and a model's scores on records that have them."""
