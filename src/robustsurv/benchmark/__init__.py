"""The benchmark: parameters, plan, jobs, ranks and comparisons."""
