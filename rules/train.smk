rule train:
    """One method on one dataset, with a block of seeds stacked."""
    input:
        plan.inputs("train"),
    output:
        "results/store/train/{job}/receipt.json",
    log:
        "logs/train/{job}.log",
    resources:
        **cluster.resources("train", plan.job),
    run:
        plan.execute(rule, wildcards)
