rule tables:
    """metrics.parquet, the average ranks and their tests, and the paper's tables."""
    input:
        plan.inputs("tables"),
    output:
        "results/store/tables/{job}/receipt.json",
    log:
        "logs/tables/{job}.log",
    localrule: True
    resources:
        login_jobs=1,
    run:
        plan.execute(rule, wildcards)
