rule study:
    """One of the studies in params.yaml. Its tables and figures lie beside study.json."""
    input:
        graph.if_damaged,
        file=graph.own_file,
    output:
        findings="results/{store}/study/{study}.{key}/study.json",
        receipt="results/{store}/study/{study}.{key}/receipt.json",
    priority: graph.priority
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)
