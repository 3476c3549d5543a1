"""``robustsurv prune``."""

from argparse import Namespace
from contextlib import chdir
from pathlib import Path
from typing import Any

from robustsurv.errors import InputError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "prune",
        help="remove finished jobs that nothing needs any more",
        description="Remove jobs of old parameters and old code from the stores. Kept are the jobs of "
        "params.yaml, and those behind any tables still on disk, such as a preset's or an assessment's.",
    )
    parser.add_argument("--dir", type=Path, default=Path(), help="the folder that holds data/ and results/")
    parser.add_argument(
        "--keep", metavar="PRESET", action="extend", nargs="+", default=[], help="keep its jobs too"
    )
    reach = parser.add_mutually_exclusive_group()
    reach.add_argument("--strict", action="store_true", help="keep only the jobs of params.yaml and --keep")
    reach.add_argument("--all", action="store_true", help="keep only the jobs of --keep, if any")
    parser.add_argument("--dry-run", action="store_true", help="say what would be removed")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    from robustsurv.benchmark.engine import prune
    from robustsurv.benchmark.engine.publishing import published
    from robustsurv.benchmark.engine.session import results_folder
    from robustsurv.benchmark.engine.store import locked, stored_jobs, with_ancestors
    from robustsurv.benchmark.named import named_runs
    from robustsurv.benchmark.parameters import read_parameters, validate
    from robustsurv.benchmark.plan import make_plan
    from robustsurv.wording import counted

    if not arguments.dir.is_dir():
        raise InputError(f"--dir {arguments.dir}: there is no such folder.")
    presets = arguments.keep if arguments.all else [None, *named_runs(), *arguments.keep]
    wanted = {preset: validate(read_parameters(Path(), preset)) for preset in presets}
    project = Path.cwd()
    with chdir(arguments.dir), locked(Path()):
        plans = [
            make_plan(parameters, results_folder(preset, ()), project)
            for preset, parameters in wanted.items()
        ]
        kept = {job.key for plan in plans for job in plan.jobs}
        stored = {job.key: job for job in stored_jobs()}
        if not (arguments.strict or arguments.all):
            kept |= with_ancestors((key for key, _ in published()), stored)
        old, paths = stored.keys() - kept, prune.all_but(kept)
        megabytes = prune.size(paths) / 1e6
        for path in () if arguments.all and not arguments.dry_run else paths:
            print(path)
        if not arguments.dry_run:
            prune.discard(paths)
    verb = "Would remove" if arguments.dry_run else "Removed"
    print(f"{verb} {counted(len(old), 'job')} ({megabytes:.1f} MB), leaving {len(stored) - len(old):,}.")
    return 0
