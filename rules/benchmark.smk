# A job's folder holds a key of all that it depends on. Its receipt comes last, and lists every file it wrote.
# `session.execute` runs the rule's script from workflow_scripts/ in a process of its own, which writes
# logs/RULE/NAME.KEY.log whichever store the job is in. See docs/workflow.md.
import sys

from robustsurv.benchmark.engine.internals import require
from robustsurv.benchmark.engine.session import RunRequest, Session
from robustsurv.benchmark.engine.slurm import follow_through_squeue
from robustsurv.benchmark.paths import summary_of
from robustsurv.errors import RobustSurvError

try:
    session = Session(RunRequest.from_config(config), workflow.is_main_process, not workflow.output_settings.dryrun)
    if workflow.is_main_process:
        session.check_options()
        session.graph.order_times()
except RobustSurvError as error:
    print(f"robustsurv: {error}", file=sys.stderr)
    sys.exit(2)

graph, RESULTS = session.graph, session.request.results.as_posix()
upstream, PAGES = graph.upstream, graph.plan.parameters.pages
BENCHMARK = graph.targets() if workflow.is_main_process else []


def summary_files(rule):
    """The files that a summary publishes, as they lie in its store, and its receipt."""
    summary = summary_of(rule, PAGES.get(rule))
    names = (*summary.data, *summary.shown, "receipt.json")
    return [f"results/{{store}}/{rule}/summary.{{key}}/{name}" for name in names]


include: "cluster.smk"
include: "data.smk"
include: "train.smk"
include: "attack.smk"
include: "tables.smk"
include: "assess.smk"
include: "report.smk"
include: "studies.smk"
include: "publish.smk"


def start():
    try:
        if workflow.non_local_exec:
            follow_through_squeue(workflow.scheduler, session.show_requeued)
        else:
            # The limit on submissions starts a timer after every job, which then wakes the scheduler each
            # second for good. Over 700 jobs that took a third of a core, and a local run submits nothing.
            # `max-jobs-per-timespan` cannot turn it off.
            require(workflow.scheduler, "job_rate_limiter")
            workflow.scheduler.job_rate_limiter = None
        session.started([] if workflow.touch else workflow.dag.needrun_jobs(), config.get("channel"))
    except RobustSurvError as error:
        print(f"robustsurv: {error}", file=sys.stderr)
        sys.exit(2)


def handle(event, ours):
    """As `onstart:` and the like, but a handler in the user's Snakefile follows ours instead of replacing it."""
    register = getattr(workflow, event)
    register(lambda log: ours())
    setattr(workflow, event, lambda theirs: register(lambda log: (ours(), theirs(log))))


handle("onstart", start)
handle("onsuccess", session.succeeded)
handle("onerror", session.failed)
