"""The ``robustsurv`` command."""

import os
import pkgutil
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from robustsurv import commands
from robustsurv.errors import RobustSurvError


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="robustsurv",
        description="How far can a survival model be trusted when its inputs are slightly wrong?",
    )
    parser.add_argument("--version", action="version", version=version("robustsurv"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        if not module.ispkg:
            import_module(f"{commands.__name__}.{module.name}").add_parser(subparsers)
    arguments = parser.parse_args(argv)
    try:
        status = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return 128 + signal.SIGPIPE
    except (RobustSurvError, OSError) as error:
        message = error.for_command_line() if isinstance(error, RobustSurvError) else error
        print(f"robustsurv: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
