# What jobs ask of Slurm. A local run ignores it. See docs/cluster.md.
from pathlib import Path

from snakemake.settings.types import ExecutionSettings, GroupSettings

from robustsurv.benchmark.engine.cluster import Cluster, check_paths, read_site

cluster = Cluster()
on_node = not workflow.is_main_process
# Only the Slurm profiles limit the jobs on the login node.
on_cluster = "login_jobs" in workflow.global_resources or on_node
if on_cluster:
    try:
        require(GroupSettings, "group_components")
        require(ExecutionSettings, "keep_going", "use_threads")
        check_paths(Path())
        gpus = workflow.global_resources.get("gpu").value or 0
        cluster = Cluster(graph.plan.jobs, read_site(session.request.project), gpus)
        if not on_node and (notice := cluster.check(graph.pending)):
            print(notice, file=sys.stderr)
    except RobustSurvError as error:
        print(f"robustsurv: {error}", file=sys.stderr)
        sys.exit(2)
    if on_node:
        workflow.register_resource("turn", 1)


def short_jobs(wildcards):
    """A job's group. Snakemake joins jobs that are not connected only if `group-components` names it.

    No profile can, since the names come from the plan.
    """
    name, members = cluster.groups.get(graph.job(wildcards), (None, ()))
    if on_node:
        name, members = "sent", graph.jobs  # all that was sent here runs in one step
    if len(members) < 2:
        return None
    settings = workflow.group_settings
    settings.group_components = {name: len(members), **settings.group_components}
    return name


def node_settings(wildcards):
    """Names no file. It is the last moment to set what Snakemake does not pass on to a node.

    There too, a failure must spare the other jobs, and one fork server should start them all.
    """
    if on_node:
        workflow.execution_settings.keep_going = workflow.execution_settings.use_threads = True
    return []
