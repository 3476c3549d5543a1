# What jobs ask of Slurm. A local run ignores it. See docs/cluster.md.
import os
import sys
from pathlib import Path

from robustsurv.benchmark.resources import Cluster, check_paths, read_site
from robustsurv.errors import RobustSurvError

cluster = Cluster()
# Only the Slurm profiles limit the jobs on the login node.
if "login_jobs" in workflow.global_resources:
    try:
        check_paths(Path())
        site = read_site(Path(os.environ.get("ROBUSTSURV_PROJECT", ".")))
        cluster = Cluster(site, gpus=workflow.global_resources.get("gpu").value or 0)
        if notice := cluster.check(plan.pending):
            print(notice, file=sys.stderr)
    except RobustSurvError as error:
        print(f"robustsurv: {error}", file=sys.stderr)
        sys.exit(2)
    if workflow.is_main_process:
        from robustsurv.benchmark.slurm import follow_through_squeue

        follow_through_squeue()
