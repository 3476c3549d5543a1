"""Options of the commands that run the workflow."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any


def add_workflow_command(
    commands: Any, name: str, summary: str, run: Callable[[Namespace], int]
) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.add_argument("--preset", metavar="NAME", help="lay presets/NAME.yaml over params.yaml")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="extend",
        nargs="+",
        default=[],
        help="change a dotted key to a YAML value, e.g. seeds=2 or 'datasets=[zinc]'",
    )
    parser.add_argument("--dir", type=Path, help="the folder that receives data/ and results/")
    add_execution_options(parser)
    parser.set_defaults(run=run)
    return parser


def add_execution_options(parser: ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help="where jobs run: default, slurm-cpu or slurm-gpu")
    parser.add_argument("--cores", metavar="N", type=positive, help="jobs side by side (default: all cores)")
    parser.add_argument("--dry-run", action="store_true", help="say what would run")


def positive(text: str) -> int:
    if not (text.isdigit() and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
