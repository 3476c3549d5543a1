rule study:
    """One of the studies in params.yaml."""
    input:
        plan.inputs("study"),
    output:
        "results/store/study/{job}/receipt.json",
    log:
        "logs/study/{job}.log",
    resources:
        **cluster.resources("study", plan.job),
    run:
        plan.execute(rule, wildcards)
