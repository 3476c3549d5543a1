"""Models that were fitted elsewhere, rewritten so that they can be attacked and certified."""
