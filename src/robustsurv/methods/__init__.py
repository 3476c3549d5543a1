"""From the name and the options of a method to fitted models. The benchmark and `assess` share this."""
