rule train:
    """One method on one dataset, for a block of seeds. The other seeds' models lie beside the first's."""
    input:
        graph.if_damaged,
        node_settings,
        features=upstream("split", "features.parquet"),
        splits=upstream("split", "splits.safetensors"),
    output:
        model="results/{store}/train/{dataset}/{method}/{first}-{last}.{key}/seed-{first}.safetensors",
        used="results/{store}/train/{dataset}/{method}/{first}-{last}.{key}/used.json",
        receipt="results/{store}/train/{dataset}/{method}/{first}-{last}.{key}/receipt.json",
    group:
        short_jobs
    priority: graph.priority
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)
