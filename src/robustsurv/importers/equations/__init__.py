"""Published scores, as a few lines of YAML."""
