"""Measuring CPU time, and printing the results. auto_LiRPA's Python 3.10 imports this too."""

import platform
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

Call = Callable[[], object]


def cpu_seconds(call: Call, runs: int = 3) -> float:
    """The least CPU time of some runs."""
    spent = []
    for _ in range(runs):
        start = time.process_time()
        call()
        spent.append(time.process_time() - start)
    return min(spent)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A Markdown table under a heading. Each row appears as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def hardware() -> str:
    """Only Linux names its processor in a file, and only the others in `platform`."""
    import torch

    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"One thread of {next(names, platform.processor())} ({torch.backends.cpu.get_cpu_capability()}), "
        f"Python {platform.python_version()}, PyTorch {torch.__version__}."
    )
