"""Datasets, preprocessing, splits and simulation."""
