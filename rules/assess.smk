rule crossfit:
    """One candidate, fitted on all rows. Its fits without each fold, and each two folds, lie beside that."""
    input:
        graph.if_damaged,
        node_settings,
        table=upstream("download", "table.parquet"),
    output:
        model="results/{store}/crossfit/{dataset}/{method}.{key}/all.safetensors",
        receipt="results/{store}/crossfit/{dataset}/{method}.{key}/receipt.json",
    group:
        short_jobs
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)


rule crossscore:
    """Each row's loss, as recorded and at its worst, under the candidate's fits that did not see it."""
    input:
        graph.if_damaged,
        node_settings,
        table=upstream("download", "table.parquet"),
        model=upstream("crossfit", "all.safetensors"),
    output:
        scores="results/{store}/crossscore/{dataset}/{method}.{key}/scores.safetensors",
        receipt="results/{store}/crossscore/{dataset}/{method}.{key}/receipt.json",
    group:
        short_jobs
    resources:
        **cluster.resources(graph.job),
    run:
        session.execute(wildcards)


rule recommend:
    """The model to use and why. The held-out predictions of the whole procedure stay in the store."""
    input:
        graph.if_damaged,
        file=graph.own_file,
        table=upstream("download", "table.parquet"),
        models=upstream("crossfit", "all.safetensors"),
        scores=upstream("crossscore", "scores.safetensors"),
    output:
        model="results/{store}/recommend/summary.{key}/model",
        reasons="results/{store}/recommend/summary.{key}/recommendation.json",
        held_out="results/{store}/recommend/summary.{key}/private/held_out.parquet",
        receipt="results/{store}/recommend/summary.{key}/receipt.json",
    localrule: True
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards)


rule findings:
    """The page for the cohort's reader, and all that it shows as JSON."""
    input:
        graph.if_damaged,
        table=upstream("download", "table.parquet"),
        models=upstream("crossfit", "all.safetensors"),
        model=upstream("recommend", "model"),
        held_out=upstream("recommend", "private/held_out.parquet"),
    output:
        findings="results/{store}/findings/summary.{key}/findings.json",
        page="results/{store}/findings/summary.{key}/" + PAGES["findings"],
        receipt="results/{store}/findings/summary.{key}/receipt.json",
    localrule: True
    resources:
        login_jobs=1,
    run:
        session.execute(wildcards)
