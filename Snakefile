"""download -> split -> train -> sweep -> tables -> report. See docs/workflow.md.

Every output path holds a key of what the job depends on, and only missing jobs are asked for.
"""

import sys

from robustsurv.benchmark.run import Run, read_request
from robustsurv.errors import RobustSurvError

try:
    plan = Run(read_request(config))
    if workflow.is_main_process:
        plan.begin(dry_run=workflow.output_settings.dryrun)
except RobustSurvError as error:
    print(f"robustsurv: {error}", file=sys.stderr)
    sys.exit(2)


rule all:
    input:
        plan.targets() if workflow.is_main_process else [],


include: "rules/cluster.smk"
include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/attack.smk"
include: "rules/tables.smk"
include: "rules/report.smk"
include: "rules/studies.smk"
include: "rules/assess.smk"


onstart:
    plan.started(config.get("channel"))


onsuccess:
    plan.succeeded()


onerror:
    plan.failed()
