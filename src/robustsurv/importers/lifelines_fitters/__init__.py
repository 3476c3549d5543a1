"""The regression models of lifelines. Only a call of `from_lifelines` needs that library."""
