rule describe:
    """The curves that the figures show, from the first seed's model."""
    input:
        graph.if_damaged,
        features=upstream("split", "features.parquet"),
        splits=upstream("split", "splits.safetensors"),
        model=upstream("train", "seed-{first}.safetensors"),
    output:
        curves="results/{store}/describe/{dataset}/{method}.{key}/description.json",
        receipt="results/{store}/describe/{dataset}/{method}.{key}/receipt.json",
    localrule: True
    priority: graph.priority
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards)


rule report:
    """The benchmark's page, with its figures in a folder beside it."""
    input:
        graph.if_damaged,
        scores=upstream("tables", "metrics.parquet"),
        curves=upstream("describe", "description.json"),
        recommendation=upstream("recommend", "recommendation.json"),
        studies=upstream("study", "study.json"),
    output:
        summary_files("report"),
    localrule: True
    # It comes last, when the other cores are idle. Snakemake gives it no more than --cores.
    threads: 1 if on_cluster else 8
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards, threads)
