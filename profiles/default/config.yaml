cores: all
keep-going: true
scheduler: greedy
# Keyed paths and receipts decide what runs, so Snakemake's own bookkeeping is off.
rerun-triggers: [mtime]
ignore-incomplete: true
drop-metadata: true
# Snakemake's lock outlives kill -9. The Snakefile takes one that the operating system frees.
nolock: true
# Rules start their jobs from a fork server (benchmark/launch.py), not from a second Snakemake.
force-use-threads: true
quiet: [rules, progress, host, reason]
