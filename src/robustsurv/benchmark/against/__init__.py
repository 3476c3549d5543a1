"""``robustsurv benchmark --against``: the other run's scores, and whether this run can be set among them."""
