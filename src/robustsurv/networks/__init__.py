"""Networks that train many seeds at once, and their losses."""
