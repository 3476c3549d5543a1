"""Models of a patient's visits over time."""
