"""Simulate cohort.csv and new_patients.csv. No row is a real person's.

python examples/make_cohort.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, NEW_ROWS = 600, 5


def simulate(rows: int, seed: int) -> pd.DataFrame:
    """Kidney patients whose Weibull hazard rises with age, creatinine, stage, diabetes and low albumin."""
    generator = np.random.default_rng(seed)
    age = generator.normal(64, 11, rows).clip(25, 95).round()
    stage = generator.choice(3, rows, p=(0.45, 0.35, 0.2))
    creatinine = np.exp(generator.normal(0.2 + 0.2 * stage, 0.35)).round(2)
    albumin = generator.normal(39, 4.5, rows).round(1)
    systolic = generator.normal(135, 18, rows).round()
    diabetes = generator.random(rows) < 0.3
    log_hazard = (
        0.045 * (age - 64)
        + 1.1 * np.log(creatinine)
        - 0.07 * (albumin - 39)
        + 0.3 * stage
        + 0.45 * diabetes
        + 0.15 * ((systolic - 135) / 18) ** 2
    )
    death = 170 * (generator.exponential(size=rows) / np.exp(log_hazard)) ** (1 / 1.2)
    last_seen = generator.uniform(24, 120, rows)
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:04d}" for number in range(1, rows + 1)],
            "months": np.minimum(death, last_seen).round(1),
            "died": (death <= last_seen).astype(int),
            "age": age.astype(int),
            "sex": generator.choice(["female", "male"], rows),
            "stage": np.array(["I", "II", "III"])[stage],
            "diabetes": np.where(diabetes, "yes", "no"),
            "creatinine": creatinine,
            "albumin": np.where(generator.random(rows) < 0.06, np.nan, albumin),
            "systolic": systolic.astype(int),
        }
    )


def main(folder: Path) -> None:
    table = simulate(ROWS + NEW_ROWS, seed=0)
    table[:ROWS].to_csv(folder / "cohort.csv", index=False, lineterminator="\n")
    new = table[ROWS:].drop(columns=["months", "died"])
    new.to_csv(folder / "new_patients.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
