rule recommend:
    """The model to use, chosen on validation rows, as results/model."""
    input:
        plan.inputs("recommend"),
    output:
        "results/store/recommend/{job}/receipt.json",
    log:
        "logs/recommend/{job}.log",
    localrule: True
    resources:
        login_jobs=1,
    run:
        plan.execute(rule, wildcards)
