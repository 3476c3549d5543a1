"""Random errors, as laboratories state them or replicates show them, and the values that are then likely."""
