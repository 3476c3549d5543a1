"""A user's own table: reading it, its outcome, the role of each column, and leaks."""
