rule describe:
    """The curves that the figures show, from the first seed's model."""
    input:
        plan.inputs("describe"),
    output:
        "results/store/describe/{job}/receipt.json",
    log:
        "logs/describe/{job}.log",
    localrule: True
    resources:
        login_jobs=1,
    run:
        plan.execute(rule, wildcards)


rule report:
    """The figures and report.html."""
    input:
        plan.inputs("report"),
    output:
        "results/store/report/{job}/receipt.json",
    log:
        "logs/report/{job}.log",
    localrule: True
    resources:
        login_jobs=1,
    run:
        plan.execute(rule, wildcards)
