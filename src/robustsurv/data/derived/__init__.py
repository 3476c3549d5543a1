"""Columns that are computed from another, such as a square, a log or a band."""
