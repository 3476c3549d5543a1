rule download:
    """A SurvSet table as checksummed Parquet."""
    input:
        plan.inputs("download"),
    output:
        "data/store/download/{job}/receipt.json",
    log:
        "logs/download/{job}.log",
    localrule: True
    resources:
        login_jobs=1,
    run:
        plan.execute(rule, wildcards)


rule split:
    """Stratified splits for a block of seeds, each with preprocessing fitted on its training rows."""
    input:
        plan.inputs("split"),
    output:
        "data/store/split/{job}/receipt.json",
    log:
        "logs/split/{job}.log",
    localrule: True
    resources:
        login_jobs=1,
    run:
        plan.execute(rule, wildcards)
