rule download:
    """A table of SurvSet, or a user's own file, as Parquet."""
    input:
        graph.if_damaged,
        file=graph.own_file,
    output:
        table="data/{store}/download/{dataset}.{key}/table.parquet",
        receipt="data/{store}/download/{dataset}.{key}/receipt.json",
    localrule: True
    priority: graph.priority
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards)


rule split:
    """Stratified splits for a block of seeds, each with preprocessing fitted on its training rows."""
    input:
        graph.if_damaged,
        table=upstream("download", "table.parquet"),
    output:
        features="data/{store}/split/{dataset}/{first}-{last}.{key}/features.parquet",
        splits="data/{store}/split/{dataset}/{first}-{last}.{key}/splits.safetensors",
        notes="data/{store}/split/{dataset}/{first}-{last}.{key}/notes.json",
        receipt="data/{store}/split/{dataset}/{first}-{last}.{key}/receipt.json",
    localrule: True
    priority: graph.priority
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards)
