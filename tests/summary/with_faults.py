"""Made-up runs with both boards."""

from summary.runs import made_up, noisy

from robustsurv.benchmark.summary.results import Results, missing_reasons

SIZES = {"normal_noise": 0.5, "missing_values": 0.2}


def with_faults(values=noisy, sizes=SIZES, **changes):
    """`values` is a function of the rows."""
    run = made_up(values, sizes=sizes, **{"attacks": ["fgsm", "certified"], "faults": list(sizes)} | changes)
    return Results(run.scores, {**run.provenance, "missing": missing_reasons(run.scores)})
