rule tables:
    """Every score in one file, the average ranks with their tests, and the paper's tables."""
    input:
        graph.if_damaged,
        notes=upstream("split", "notes.json"),
        splits=upstream("split", "splits.safetensors"),
        used=upstream("train", "used.json"),
        scores=upstream("sweep", "metrics.parquet"),
        faults=upstream("faults", "metrics.parquet"),
    output:
        summary_files("tables"),
    localrule: True
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards)
