cores: all
keep-going: true
scheduler: greedy
# Keys and checksums decide what is out of date, so Snakemake need not compare code or parameters.
rerun-triggers: [mtime]
ignore-incomplete: true
# Snakemake's lock outlives kill -9. The Snakefile takes one that the operating system frees.
nolock: true
# Rules start their jobs from a fork server of robustsurv's, not from a second Snakemake.
force-use-threads: true
