"""``robustsurv benchmark --against``: the other run's scores, and whether this run can be set among them.

Tables and splits must have the same checksums. Those of a run that stored none are taken on trust, which the
summary says. If the code or the libraries that score differ, `cox` is trained again on the smallest table,
and must get the source's scores to 0.001. If it does not, `additive` or `boosting` must.

A joined run's scores are rounded to six digits, as the published ones are, so that equal models tie. It draws
no page unless asked, since that takes longer than a cheap method.
"""
