# One stage around the whole workflow. Snakemake and the jobs' keys decide what runs, and DVC versions
# the outcome. So the stage always starts (always_changed), and DVC deletes nothing beforehand (persist).
stages:
  benchmark:
    # src comes first on the path, so that a queued experiment runs its own copy of the code.
    cmd: exec env PYTHONPATH="src:$PYTHONPATH" robustsurv benchmark
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/store: {persist: true}
      - results/store: {persist: true}
      - results/metrics.parquet: {persist: true}
      - results/figures: {persist: true}
      - results/report.html: {persist: true}
      # Small enough for git.
      - results/headline.csv: {persist: true, cache: false}
      - results/plots: {persist: true, cache: false}
      - results/provenance.json: {persist: true, cache: false}
      - results/ranks.csv: {persist: true, cache: false}
      - results/summary.md: {persist: true, cache: false}
      - results/tables: {persist: true, cache: false}
    metrics:
      - results/metrics.json: {persist: true, cache: false}

plots:
  - results/plots/score.csv:
      template: by_eps
      title: Mean score against eps
      x: eps
      y: score
  - results/plots/rank.csv:
      template: by_eps
      title: Mean rank against eps (1 is best)
      x: eps
      y: rank
