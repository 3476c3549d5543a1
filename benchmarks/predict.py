"""CPU seconds of the whole ``robustsurv predict`` command. For a few patients, nearly all is Python's start.

Usage: python benchmarks/predict.py [PATIENTS ...] [--models equation cox network forest] [--runs N]

To time another version, put its ``src`` first in PYTHONPATH.
"""

import tempfile
from argparse import ArgumentParser
from pathlib import Path

from validate import FITTED, cohort, saved, seconds

QUESTIONS = {"a stated error": "--tolerance x0=0.1", "no stated error": ""}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("patients", nargs="*", type=int, default=[3, 50_000])
    parser.add_argument("--models", nargs="+", default=["cox", "equation"], choices=["equation", *FITTED])
    parser.add_argument("--runs", type=int, default=3, help="the quickest counts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.models:
            model, file = saved(name, Path(temporary)), Path(temporary, "patients.csv")
            for rows in arguments.patients:
                cohort(rows, seed=1).to_csv(file, index=False)
                for label, error in QUESTIONS.items():
                    options = f"--at 5 --threshold 0.4 --extrapolate {error}".split()
                    spent = min(seconds("predict", model, file, *options) for _ in range(arguments.runs))
                    print(f"{name}, {rows:,} patients, {label}: {spent:.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()
