"""Finished runs, opened from Python."""
