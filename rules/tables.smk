rule tables:
    """Every score in one file, the average ranks with their tests, and the paper's tables."""
    input:
        graph.if_damaged,
        notes=upstream("split", "notes.json"),
        used=upstream("train", "used.json"),
        scores=upstream("sweep", "metrics.parquet"),
    output:
        scores="results/{store}/tables/summary.{key}/metrics.parquet",
        ranks="results/{store}/tables/summary.{key}/ranks.csv",
        summary="results/{store}/tables/summary.{key}/summary.md",
        receipt="results/{store}/tables/summary.{key}/receipt.json",
    localrule: True
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards)
