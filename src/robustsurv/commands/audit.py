"""``robustsurv audit``."""

import warnings
from argparse import Namespace
from contextlib import chdir
from pathlib import Path
from typing import Any

from robustsurv.commands.options.running import add_workflow_command, positive
from robustsurv.errors import InputError

# The published training is slow, so it is compared on the three smallest of the paper's datasets.
_COMPARISON = (
    "datasets=[stagec, zinc, retinopathy]",
    "seeds=2",
    "attacks=[fgsm, max_hazard, strongest, certified]",
    "eps=[0, 0.1, 0.5]",
)


def add_parser(commands: Any) -> None:
    parser = add_workflow_command(
        commands, "audit", "check the bounds of the benchmark's networks with auto_LiRPA", run
    )
    parser.add_argument(
        "--training", action="store_true", help="instead, train SAWAR as published and score it beside ours"
    )
    parser.add_argument(
        "--rows", metavar="N", type=positive, default=50, help="test rows for each network (default: 50)"
    )
    parser.add_argument(
        "--python", metavar="PATH", default="python3.10", help="a Python 3.10, to build the environment with"
    )
    parser.add_argument(
        "--environments",
        metavar="DIR",
        type=Path,
        default=Path(".snakemake/auditor"),
        help="where auto_LiRPA's environment is kept (default: .snakemake/auditor)",
    )


def run(arguments: Namespace) -> int:
    from robustsurv.audit.auditor import Auditor
    from robustsurv.benchmark.engine.session import Request, results_folder
    from robustsurv.benchmark.engine.store import locked
    from robustsurv.benchmark.engine.workflow import run_workflow
    from robustsurv.benchmark.paths import RESULTS

    parameters, folder = _parameters(arguments), arguments.dir or Path()
    tables = RESULTS if arguments.dir else results_folder(arguments.preset, arguments.set)
    request = Request.of(parameters, tables)
    auditor = Auditor(folder, arguments.environments, arguments.python, arguments.cores)
    auditor.check()
    options = {"profile": arguments.profile, "cores": arguments.cores, "dry_run": arguments.dry_run}
    status = run_workflow(parameters, folder, tables, goal="models", **options)
    if status or arguments.dry_run:
        return status

    from robustsurv.audit.bounds import audit_bounds
    from robustsurv.audit.training import audit_training
    from robustsurv.data.new_rows import UnseenCategoryWarning

    with chdir(folder):
        sweeps = [job.spec for job in request.plan().benchmark if job.rule == "sweep"]
    out, name = folder / tables / "audit", "training" if arguments.training else "bounds"
    # The benchmark has already counted the rows with unseen levels, in provenance.json.
    with locked(folder), warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        for suffix in ("csv", "md"):  # an audit that breaks off must not leave an earlier verdict behind
            (out / f"{name}.{suffix}").unlink(missing_ok=True)
        if arguments.training:
            audit_training(sweeps, auditor, out)
        elif not audit_bounds(sweeps, auditor, arguments.rows, out):
            status = 1
    print((out / f"{name}.md").read_text())
    print(f"Results are in {out.resolve()}")
    return status


def _parameters(arguments: Namespace) -> dict[str, Any]:
    from robustsurv.benchmark.parameters import read_parameters

    if not arguments.training:
        return read_parameters(Path(), arguments.preset, arguments.set)
    parameters = read_parameters(Path(), "paper", [*_COMPARISON, "methods=[baseline, sawar]", *arguments.set])
    if arguments.preset not in (None, "paper") or "sawar" not in parameters["methods"]:
        raise InputError("audit --training compares the method sawar under the paper preset. Keep both.")
    return parameters
