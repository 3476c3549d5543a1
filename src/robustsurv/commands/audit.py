"""``robustsurv audit``."""

import warnings
from argparse import Namespace
from contextlib import chdir
from itertools import product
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
_PARTS = ("bounds", "graphs")


def add_parser(commands: Any) -> None:
    parser = add_workflow_command(commands, "audit", "check the bounds of networks with auto_LiRPA", run)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--only",
        choices=_PARTS,
        help="only the bounds of the benchmark's networks, or of residual, dense and gated ones",
    )
    which.add_argument(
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
    from robustsurv.benchmark.engine.session import RunRequest, results_folder
    from robustsurv.benchmark.engine.store import locked
    from robustsurv.benchmark.engine.workflow import run_workflow
    from robustsurv.benchmark.paths import RESULTS

    parameters, folder = _parameters(arguments), arguments.dir or Path()
    tables = RESULTS if arguments.dir else results_folder(arguments.preset, arguments.set)
    request = RunRequest.of(parameters, tables)
    auditor = Auditor(folder, arguments.environments, arguments.python, arguments.cores)
    auditor.check()
    parts = ["training"] if arguments.training else [arguments.only] if arguments.only else list(_PARTS)
    if parts != ["graphs"]:
        options = {"profile": arguments.profile, "cores": arguments.cores, "dry_run": arguments.dry_run}
        if status := run_workflow(parameters, folder, tables, goal="models", **options):
            return status
    if arguments.dry_run:
        if "graphs" in parts:
            print("The audit would train residual, dense and gated networks of its own.")
        return 0

    from robustsurv.audit.bounds import audit_bounds
    from robustsurv.audit.graphs import audit_graphs
    from robustsurv.audit.training import audit_training
    from robustsurv.data.new_rows import UnseenCategoryWarning

    def sweeps() -> list[Any]:
        with chdir(folder):
            return [job.spec for job in request.plan().benchmark if job.rule == "sweep"]

    out, passed = folder / tables / "audit", True
    folder.mkdir(parents=True, exist_ok=True)
    # The benchmark has already counted the rows with unseen levels, in provenance.json.
    with locked(folder), warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        # An audit that breaks off must not leave an earlier verdict behind.
        for part, suffix in product(parts, ("csv", "md")):
            (out / f"{part}.{suffix}").unlink(missing_ok=True)
        if "training" in parts:
            audit_training(sweeps(), auditor, out)
        if "bounds" in parts:
            passed &= audit_bounds(sweeps(), auditor, arguments.rows, out)
        if "graphs" in parts:
            passed &= audit_graphs(auditor, arguments.rows, out)
    for part in parts:
        print((out / f"{part}.md").read_text())
    print(f"Results are in {out.resolve()}")
    return 0 if passed else 1


def _parameters(arguments: Namespace) -> dict[str, Any]:
    from robustsurv.benchmark.parameters import read_parameters

    if not arguments.training:
        return read_parameters(Path(), arguments.preset, arguments.set)
    parameters = read_parameters(Path(), "paper", [*_COMPARISON, "methods=[baseline, sawar]", *arguments.set])
    if arguments.preset not in (None, "paper") or "sawar" not in parameters["methods"]:
        raise InputError("audit --training compares the method sawar under the paper preset. Keep both.")
    return parameters
