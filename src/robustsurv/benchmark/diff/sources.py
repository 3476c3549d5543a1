"""Find a run's results in a folder or a git revision. Nothing here contacts a remote."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path

import yaml

from robustsurv.benchmark.paths import RESULTS
from robustsurv.benchmark.summary.headline import FAULT_SCORES, average_settings, fault_means, read_headline
from robustsurv.benchmark.summary.results import CLEAN, Results, Setting, check_format
from robustsurv.errors import InputError

# The content of a result file by its name, or None where there is no such file.
Reader = Callable[[str], bytes | None]


@dataclass(frozen=True)
class Snapshot:
    """One side of a comparison. Without metrics.parquet it is not `whole`, and has only git's files.

    Attributes:
        origin: Where it was found, in words that can follow "from".
    """

    name: str
    results: Results
    whole: bool
    origin: str = ""

    @cached_property
    def settings(self) -> list[Setting]:
        """Those whose scores are at hand."""
        results = self.results
        clean = [Setting(CLEAN, 0.0)] if 0 in results.eps else []
        attacked = [Setting(attack, eps) for attack in results.attacks for eps in results.eps if eps > 0]
        return clean + attacked + fault_means(results) + results.fault_settings

    @property
    def averages(self) -> list[Setting]:
        """The leaderboard's average, if it is at hand."""
        results = self.results
        return results.stored_averages if results.partial else average_settings(results)


def open_snapshot(source: str | None, tables: Path = RESULTS, preferred: Path | None = None) -> Snapshot:
    """`source` is a results folder, a folder that holds `tables`, a git revision, or None for this folder.

    If it has results at `preferred`, those are taken in place of `tables`.
    """
    name, root = "the working tree" if source is None else source, Path(source or ".")
    if source == "":
        raise InputError("a revision or folder is empty text. Name one, such as HEAD.")
    places = [preferred, tables] if preferred else [tables]
    for folder in [root / place for place in places] + [root] * (source is not None):
        if (folder / "provenance.json").is_file():
            return _read(name, _folder_reader(folder), f"the run in {folder}")
    if source is not None and (commit := _commit(source)):
        if preferred and _revision_reader(commit, preferred)("provenance.json"):
            tables = preferred
        return _read(name, _revision_reader(commit, tables), f"{tables.as_posix()}/ of commit {commit[:7]}")
    if root.is_dir():
        raise InputError(
            f"{name} holds no results: there is no {root / tables / 'provenance.json'}. "
            "Run `robustsurv benchmark` first, or name the folder that it wrote."
        )
    raise InputError(f'"{source}" is neither a folder nor a revision of a git repository in {Path.cwd()}.')


def _read(name: str, read: Reader, origin: str) -> Snapshot:
    def required(file: str) -> bytes:
        content = read(file)
        if content is None:
            raise InputError(
                f"{name} has no {file} among its results. Compare a revision whose results were "
                "committed, from the project's top folder, or a folder that `robustsurv benchmark` wrote."
            )
        return content

    file = "provenance.json"
    try:
        provenance = json.loads(required(file))
        check_format(provenance, f"{name}: {file}")
        file = "metrics.parquet"
        if content := read(file):
            results = Results.read(BytesIO(content))
            # After `git checkout` without `dvc checkout`, this file is still that of another run.
            if results.provenance == provenance:
                return Snapshot(name, results, whole=True, origin=origin)
        headline = required("headline.csv")
        faults = read(FAULT_SCORES) if provenance["parameters"].get("faults") else None
        file = f"headline.csv or {FAULT_SCORES}" if faults else "headline.csv"
        results = read_headline(BytesIO(headline), provenance, BytesIO(faults) if faults else None)
        return Snapshot(name, results, whole=False, origin=origin)
    except InputError:
        raise
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{name}: {file} is damaged ({error}). Restore it, or run the benchmark again."
        ) from None


def _folder_reader(folder: Path) -> Reader:
    return lambda file: (folder / file).read_bytes() if (folder / file).is_file() else None


def _revision_reader(commit: str, tables: Path) -> Reader:
    def read(file: str) -> bytes | None:
        content = _git("cat-file", "blob", f"{commit}:./{(tables / file).as_posix()}")
        return _from_dvc_cache(commit, tables / file) if content is None else content

    return read


def _from_dvc_cache(commit: str, path: Path) -> bytes | None:
    """Straight from the local cache, because dvc.api would fetch what is missing from a remote."""
    lock = yaml.safe_load(_git("cat-file", "blob", f"{commit}:./dvc.lock") or "{}")
    outputs = [output for stage in lock.get("stages", {}).values() for output in stage.get("outs", [])]
    checksum = next((output.get("md5") for output in outputs if output["path"] == path.as_posix()), None)
    if checksum is None:
        return None
    from dvc.repo import Repo

    with Repo(uninitialized=True) as repository:
        cached = Path(repository.cache.local.oid_to_path(checksum))
    return cached.read_bytes() if cached.is_file() else None


def _commit(revision: str) -> str | None:
    """Only this call sees the user's text. All others get the hash."""
    found = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    commit = (found or b"").decode().strip()
    return commit if commit.isalnum() else None


def _git(*arguments: str) -> bytes | None:
    done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    return done.stdout if done.returncode == 0 else None
