"""The published scores, which ship in the package.

Usage: ``python -m robustsurv.benchmark.against.shipped [RESULTS]`` writes them from the finished runs there.
"""

import json
import lzma
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from robustsurv.benchmark.against.agreement import changed_parameters
from robustsurv.benchmark.against.planned import Planned
from robustsurv.benchmark.parameters import read_parameters
from robustsurv.benchmark.paths import PUBLISHED, RESULTS, WORKFLOW
from robustsurv.benchmark.summary.results import COLUMNS, Results, check_format, rounded
from robustsurv.errors import InputError
from robustsurv.wording import listed
from robustsurv.writing import write_together

# None is params.yaml as it stands.
PRESETS = (None, "wide", "tuned")
# Equal and near values lie side by side in this order, so it compresses best.
_ORDER = ["dataset", "metric", "seed", "method", "attack", "eps"]


def scores_file(preset: str | None) -> Path:
    return PUBLISHED / f"scores_{preset or 'default'}.json.xz"


def read_published(preset: str | None) -> Results:
    path = scores_file(preset)
    try:
        content = json.loads(lzma.decompress(path.read_bytes()))
    except (OSError, lzma.LZMAError, ValueError) as error:
        raise InputError(
            f"the published scores in {path} cannot be read ({error}). Install robustsurv again, or in "
            "a clone run `make published`."
        ) from None
    check_format(content["provenance"], str(path))
    return Results(pd.DataFrame(content["scores"]), content["provenance"])


def packed(results: Results) -> bytes:
    """JSON by columns, with six digits and without the options that each model used."""
    scores = results.scores.assign(value=rounded(results.scores["value"])).sort_values(_ORDER)
    provenance = {key: value for key, value in results.provenance.items() if key != "used"}
    content = {
        "provenance": provenance | {"release": version("robustsurv")},
        "scores": scores[COLUMNS].to_dict("list"),
    }
    return lzma.compress(json.dumps(content, separators=(",", ":")).encode(), preset=6 | lzma.PRESET_EXTREME)


def publish(folder: Path = RESULTS) -> list[Path]:
    """Write all three files, or none."""
    files = {scores_file(preset): packed(_finished(folder / (preset or ""), preset)) for preset in PRESETS}
    write_together(files)
    return list(files)


def _finished(folder: Path, preset: str | None) -> Results:
    command = "robustsurv benchmark" + (f" --preset {preset}" if preset else "")
    if not (folder / "metrics.parquet").is_file():
        raise InputError(f"{folder} holds no metrics.parquet. Run `{command}`.")
    results = Results.read(folder / "metrics.parquet")
    planned = Planned.of(read_parameters(WORKFLOW, preset)).results
    problems = {
        "took scores from another run": results.borrowed_from,
        "has jobs that did not finish": results.provenance["unfinished"],
        "has no checksums of its tables and splits": "checksums" not in results.provenance,
        f"had other {listed(changed := changed_parameters(planned, results))}": changed,
    }
    if problem := next((text for text, found in problems.items() if found), None):
        raise InputError(f"the run in {folder} {problem}. Run `{command}`.")
    return results


if __name__ == "__main__":
    try:
        for written in publish(*map(Path, sys.argv[1:2])):
            print(f"{written}: {written.stat().st_size / 1000:.0f} kB")
    except InputError as refusal:
        sys.exit(f"robustsurv: {refusal}")
