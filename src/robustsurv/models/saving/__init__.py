"""Writing a fitted model to one file, and opening it again."""
