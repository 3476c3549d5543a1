"""What changed between two runs, and whether it exceeds the noise. docs/comparing.md has the method."""
