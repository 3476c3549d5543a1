"""Formulas over raw columns, as data: their values, their slopes and their range over a region."""
