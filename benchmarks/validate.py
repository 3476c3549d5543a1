"""CPU seconds of the whole ``robustsurv validate`` command, from its start to the written page.

Beside it stand a comparison with a Cox model, and an update with a new slope and a marker.

Usage: python benchmarks/validate.py [PATIENTS ...] [--models equation cox network forest]
"""

import resource
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from sksurv.util import Surv

from robustsurv.models import Cox, DeepCox, RandomSurvivalForest

NUMBERS = [f"x{place}" for place in range(8)]
EQUATION = """
risk: 0.5 * x0 + 0.3 * x1 * x2 + 0.1 * (x3 ** 2 + x4 + x5 + x6 + x7) + 0.4 * (site == 'a') + sex
levels: {site: [a, b, c, d]}
baseline_survival: {5: 0.6}
"""
FITTED = {"cox": Cox, "network": DeepCox, "forest": RandomSurvivalForest}


def cohort(rows, seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(rows, len(NUMBERS))).round(3), columns=NUMBERS)
    frame["site"], frame["sex"] = generator.choice(list("abcd"), rows), generator.integers(2, size=rows)
    hazard = 0.1 * np.exp(0.5 * frame["x0"] + 0.3 * frame["x1"] * frame["x2"] + frame["sex"])
    event, end = generator.exponential(1 / hazard), generator.uniform(1, 12, rows)
    return frame.assign(time=np.minimum(event, end).round(3), died=(event <= end).astype(int))


def saved(name, folder):
    if name == "equation":
        (path := folder / "equation.yaml").write_text(EQUATION)
        return path
    rows = cohort(1000, seed=0)
    y = Surv.from_arrays(rows.pop("died"), rows.pop("time"))
    FITTED[name]().fit(rows, y).save(folder / name)
    return folder / name


def seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "robustsurv", *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("patients", nargs="*", type=int, default=[1000, 100_000])
    parser.add_argument("--models", nargs="+", default=["equation", *FITTED], choices=["equation", *FITTED])
    parser.add_argument("--errors", default="", help="such as '--tolerance x0=0.1 x1=0.1'")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rival = saved("cox", folder)
        for name in arguments.models:
            model, file = saved(name, folder), folder / "cohort.csv"
            for rows in arguments.patients:
                table = cohort(rows, seed=1)
                table.assign(marker=np.random.default_rng(2).normal(size=rows).round(3)).to_csv(
                    file, index=False
                )
                question = "--time time --event died --at 5 --threshold 0.5 --by site sex --extrapolate"
                given = [model, file, *question.split(), *arguments.errors.split(), "--dir", folder / "out"]
                spent, compared = seconds("validate", *given), seconds("validate", *given, "--against", rival)
                updated = seconds(
                    "update", *given, "--refit", "slope", "--add", "marker", "--out", folder / "new"
                )
                print(
                    f"{name}, {rows:,} patients: {spent:.1f} CPU s. A comparison takes "
                    f"{compared / spent:.2f} times that, and an update {updated / spent:.2f}.",
                    flush=True,
                )


if __name__ == "__main__":
    main()
