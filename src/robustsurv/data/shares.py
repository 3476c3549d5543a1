"""How the benchmark divides a cohort's patients. Planning reads this, so it imports nothing."""

# Training, validation and test.
DEFAULT_SHARES = (0.6, 0.2, 0.2)
