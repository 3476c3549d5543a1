"""One file per command. Each has `add_parser`, and imports what is slow only when it runs."""
