"""Time one fit of each model of the `support` study, with default settings.

Run as ``OMP_NUM_THREADS=1 python benchmarks/support.py``. docs/models.md has the table.
"""

from functools import partial

from timing import cpu_seconds, hardware, print_table

from robustsurv.studies.support import REFERENCES, support_parts


def main() -> None:
    train, validation, _ = support_parts()
    fits = {name: partial(own.model().fit, *train, validation=validation) for name, own in REFERENCES.items()}
    print(hardware())
    rows = ([f"`{name}`", f"{cpu_seconds(fit):.1f}"] for name, fit in fits.items())
    print_table(f"One fit to {len(train.X):,} rows of SUPPORT", ["Model", "CPU s"], rows)


if __name__ == "__main__":
    main()
