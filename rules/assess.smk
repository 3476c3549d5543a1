rule recommend:
    """The model to use, why, and the page for the cohort's reader. The held-out rows stay in the store."""
    input:
        graph.if_damaged,
        node_settings,
        file=graph.own_file,
        table=upstream("download", "table.parquet"),
    output:
        summary_files("recommend"),
    priority: graph.priority
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)
