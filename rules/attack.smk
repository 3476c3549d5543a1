rule sweep:
    """Every attack, eps and metric for a block of models, as a metric Parquet file."""
    input:
        plan.inputs("sweep"),
    output:
        "results/store/sweep/{job}/receipt.json",
    log:
        "logs/sweep/{job}.log",
    resources:
        **cluster.resources("sweep", plan.job),
    run:
        plan.execute(rule, wildcards)
