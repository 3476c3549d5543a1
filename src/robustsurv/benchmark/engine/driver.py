"""Snakemake as ``robustsurv`` starts it: quiet from its first line, and gone as soon as the command is.

Usage: ``python -m robustsurv.benchmark.engine.driver PARENT_PID SNAKEMAKE_ARGUMENT ...``
"""

import io
import os
import sys
import threading
import time
from contextlib import redirect_stderr

from robustsurv.benchmark.engine.terminal import say, silence_snakemake


def main(parent: str, *argv: str) -> int:
    end_with(int(parent))
    silence_snakemake()
    from snakemake.cli import args_to_api, parse_args

    printed = io.StringIO()
    try:
        with redirect_stderr(printed):  # it names its profiles
            parser, arguments = parse_args(list(argv))
    except SystemExit:  # a profile has a mistake, which the last line names
        say(printed.getvalue().strip().rpartition("\n")[2])
        return 2
    return 0 if args_to_api(arguments, parser) else 1


def end_with(parent: int) -> None:
    """Exit once the process `parent` is gone. An unseen orphan would keep the folder locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
