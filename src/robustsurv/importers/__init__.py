"""Models and code from elsewhere, made into models of ours that can be attacked and certified.

An importer restates a fitted model as a formula, trees or layers, and compares that copy with the original.
What it cannot restate is called as it is, through `outside`, and has no certificate. `plugins` and
`networks.model` do the same for an estimator or a module that we fit.
"""
