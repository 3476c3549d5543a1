"""The random survival forest, with its bounds."""
