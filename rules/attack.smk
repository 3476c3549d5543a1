rule sweep:
    """Every attack, eps and metric for a block of models."""
    input:
        graph.if_damaged,
        node_settings,
        features=upstream("split", "features.parquet"),
        splits=upstream("split", "splits.safetensors"),
        model=upstream("train", "seed-{first}.safetensors"),
    output:
        scores="results/{store}/sweep/{dataset}/{method}/{first}-{last}.{key}/metrics.parquet",
        receipt="results/{store}/sweep/{dataset}/{method}/{first}-{last}.{key}/receipt.json",
    group:
        short_jobs
    priority: graph.priority
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)


rule faults:
    """Every fault of the records, size and metric for a block of models."""
    input:
        graph.if_damaged,
        node_settings,
        table=upstream("download", "table.parquet"),
        features=upstream("split", "features.parquet"),
        splits=upstream("split", "splits.safetensors"),
        model=upstream("train", "seed-{first}.safetensors"),
    output:
        scores="results/{store}/faults/{dataset}/{method}/{first}-{last}.{key}/metrics.parquet",
        receipt="results/{store}/faults/{dataset}/{method}/{first}-{last}.{key}/receipt.json",
    group:
        short_jobs
    priority: graph.priority
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)
