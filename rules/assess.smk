rule recommend:
    """The model to use, why, and the page for the cohort's reader. The held-out rows stay in the store."""
    input:
        graph.if_damaged,
        node_settings,
        file=graph.own_file,
        table=upstream("download", "table.parquet"),
    output:
        model="results/{store}/recommend/summary.{key}/model",
        reasons="results/{store}/recommend/summary.{key}/recommendation.json",
        findings="results/{store}/recommend/summary.{key}/findings.json",
        page="results/{store}/recommend/summary.{key}/" + PAGES["recommend"],
        receipt="results/{store}/recommend/summary.{key}/receipt.json",
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)
