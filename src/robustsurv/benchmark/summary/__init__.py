"""From scores to ranks, tests and tables. docs/results.md describes the files."""
