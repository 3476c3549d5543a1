"""The CPU seconds and the memory of `robustsurv assess`, with every process that it starts.

Usage: ``python benchmarks/assess.py [--beside CHECKOUT] [--only long|wide] [--cores N]``

With ``--beside``, the code of another checkout runs too, such as a release's. It gets `LIMIT` seconds.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from timing import print_table

LIMIT = 120
TABLES = {
    "long": (2000, 20, ["--tolerance", "x0=0.1", "x1=0.1", "x2=0.1"]),
    "wide": (300, 3000, []),
}


def simulated(rows: int, columns: int) -> pd.DataFrame:
    """Five of the columns bear on the outcome."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, columns)).round(3)
    event = generator.exponential(np.exp(-x[:, :5] @ [0.6, -0.5, 0.4, 0.3, 0.2]))
    censoring = generator.uniform(0, 3, rows)
    years = np.minimum(event, censoring).round(4) + 1e-4
    return pd.DataFrame(x).add_prefix("x").assign(years=years, died=1 * (event <= censoring))


def measured(checkout: Path, arguments: list[str]) -> list[str]:
    """By watching the processes, since the system does not count a child that nobody waited for."""
    command = [sys.executable, "-m", "robustsurv", "assess", *arguments, "--time", "years", "--event", "died"]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    seconds, peak, family = {}, 0, []
    while process.poll() is None and sum(seconds.values()) < LIMIT:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    ending = {None: " (unfinished)", 0: ""}.get(process.poll(), " (failed)")
    for each in family:
        with suppress(psutil.Error):
            each.kill()
    return [f"{sum(seconds.values()):.1f}{ending}", f"{peak / 1e6:,.0f}"]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--only", choices=TABLES)
    parser.add_argument("--cores", metavar="N")
    given = parser.parse_args()
    checkouts = {"This code": Path(__file__).parents[1]} | ({"Beside": given.beside} if given.beside else {})

    def runs(scratch: Path):
        for name in [given.only] if given.only else TABLES:
            rows, columns, options = TABLES[name]
            simulated(rows, columns).to_csv(file := scratch / f"{name}.csv", index=False)
            for label, checkout in checkouts.items():
                where = [
                    "--dir",
                    str(scratch / f"{name} {label}"),
                    *["--cores", given.cores] * bool(given.cores),
                ]
                cost = measured(checkout.resolve(), [str(file), *options, *where])
                yield [f"{rows:,} by {columns:,}", label, *cost]

    with TemporaryDirectory() as folder:
        print_table("assess", ["Table", "Code", "CPU seconds", "Peak MB"], runs(Path(folder)))
