"""download -> split -> train -> sweep -> tables -> report. `snakemake --rulegraph` draws it.

params.yaml says what to run. Rules of your own can follow, with any result as their input.
"""

from robustsurv.benchmark.paths import WORKFLOW


include: WORKFLOW / "rules/benchmark.smk"


rule all:
    default_target: True
    input:
        BENCHMARK,
