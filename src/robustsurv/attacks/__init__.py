"""One file per built-in attack, and what runs any attack."""
