"""A results folder with the stored jobs that it was made from, and its pages as today's code draws them."""

import os
import shutil
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from robustsurv.assessment.folder import results_folder
from robustsurv.assessment.page.folder import read_record, redraw_page
from robustsurv.benchmark.diff.sources import open_snapshot
from robustsurv.benchmark.engine.costs import training_costs
from robustsurv.benchmark.engine.publishing import Copy, publish_together, summary_places
from robustsurv.benchmark.engine.store import StoredJob, files_under, locked, stored_jobs, with_ancestors
from robustsurv.benchmark.job import holds, outcome
from robustsurv.benchmark.paths import (
    FINDINGS,
    RESULTS,
    SCRATCH,
    SUMMARIES,
    page_names,
    run_folder,
    study_folder,
)
from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.stages.blocks import model_file
from robustsurv.benchmark.stages.tables import write_summaries
from robustsurv.benchmark.summary.results import Results
from robustsurv.checksums import file_checksum
from robustsurv.errors import InputError, unknown
from robustsurv.registry import STUDIES
from robustsurv.report.build import report, write_pdfs
from robustsurv.runs.trained import Trained

_SCORES = "metrics.parquet"
_DRAWN = {*SUMMARIES["report"].names, SCRATCH.parts[0]}
_WAY_OUT = "Run `dvc pull`, or the command that made these results."


def open_run(folder: str | os.PathLike[str] = RESULTS, *, plugins: bool = False) -> "Run":
    """Open a finished run: its scores, and every model with the rows that it was trained and scored on.

    Args:
        folder: A results folder, such as ``results`` or ``results/paper``, or a folder that holds one.
        plugins: Whether a plug-in's model may be opened. That imports the module which the run names,
            and may unpickle its state, so allow it only for runs that you trust.

    Returns:
        The run. Its files are read when they are first needed.

    Raises:
        InputError: The folder holds no run's scores.

    Example:
        >>> from robustsurv import open_run
        >>> open_run("results").scores.head()  # doctest: +SKIP
        >>> open_run("elsewhere")
        Traceback (most recent call last):
        robustsurv.errors.InputError: elsewhere holds no metrics.parquet. ...
    """
    for results in (Path(folder), Path(folder) / RESULTS):
        if (results / _SCORES).is_file():
            return Run(results.absolute(), plugins)
    if results_folder(Path(folder)):
        raise InputError(
            f"{folder} holds an assessment without the benchmark's tables. Open it with read_assessed, or "
            "assess with --tables."
        )
    raise InputError(f"{folder} holds no metrics.parquet. Give a results folder. {_WAY_OUT}")


@dataclass(frozen=True)
class Run:
    """What `open_run` gives. It shows what was stored, whatever the code and parameters are now.

    Args:
        folder: The results folder, as an absolute path.
        plugins: Whether a plug-in's model may be opened.

    Example:
        ```py
        run = open_run("results")
        model = run.trained("stagec", "baseline").model
        ```
    """

    folder: Path
    plugins: bool = False

    @cached_property
    def results(self) -> Results:
        """The scores as `robustsurv.benchmark.summary` takes them.

        Returns:
            The scores, with the run's `parameters` and `provenance`.

        Example:
            ```py
            print(open_run("results").results.methods)
            ```
        """
        return Results.read(self.folder / _SCORES)

    @property
    def scores(self) -> pd.DataFrame:
        """Every score of the run.

        Returns:
            A row for each `dataset`, `method`, `seed`, `attack`, `eps` and `metric`. It holds the `value`,
            or NaN and a `note` that says why.

        Example:
            ```py
            scores = open_run("results").scores.query("eps == 0 and metric == 'concordance'")
            print(scores.groupby("method")["value"].mean())
            ```
        """
        return self.results.scores

    @property
    def costs(self) -> pd.DataFrame:
        """What training cost.

        Returns:
            A row per `method`, with `models`, `timed`, `cpu_seconds` and `per_model`. The seconds are NaN
            unless all of its models were timed, which happens where they are trained.

        Example:
            ```py
            print(open_run("results").costs.sort_values("per_model"))
            ```
        """
        results = self.results
        trained = [job.folder for job in self._ancestors if job.rule == "train"]
        models = len(results.datasets) * len(results.seeds)
        costs = pd.DataFrame(training_costs(results.methods, models, trained, self._root))
        return costs.astype({"cpu_seconds": float, "per_model": float})

    def trained(self, dataset: str, method: str, seed: int = 0) -> Trained:
        """One model of the run, with its rows, its training curve and its tuning scores.

        Args:
            dataset: One of the run's datasets.
            method: One of its methods.
            seed: From 0. Each seed has its own split.

        Returns:
            The stored model and what went into it.

        Raises:
            InputError: The run has no such model, or its store is not at hand.

        Example:
            ```py
            trained = open_run("results").trained("stagec", "baseline", seed=0)
            risks = trained.model.predict(trained.test.X)
            ```
        """
        parameters = self.results.parameters
        for kind, name in (("dataset", dataset), ("method", method)):
            if name not in parameters[f"{kind}s"]:
                raise InputError(f"{self.folder}: {unknown(kind, name, parameters[f'{kind}s'])}")
        if method in self.results.borrowed_methods:
            raise InputError(
                f"{self.folder}: {method} was not trained here. Its scores are from "
                f"{self.results.borrowed_from}. To train it, name it in methods."
            )
        if seed not in range(parameters["seeds"]):
            raise InputError(f"{self.folder}: the seeds are 0 to {parameters['seeds'] - 1}, not {seed!r}.")
        for job in self._ancestors:
            of_method = job.rule == "train" and job.receipt["name"].startswith(f"{dataset}/{method}/")
            if of_method and model_file(seed) in job.receipt["files"]:
                self._check_scored(job)
                (split,) = job.receipt["inputs"].values()
                return Trained(self._whole(job.key), self._whole(split), job.receipt, seed, self.plugins)
        raise InputError(
            f"{self.folder}: the store has no model of {method} on {dataset} with seed {seed}. Its job "
            f"failed, or was pruned. {_WAY_OUT}"
        )

    def redraw(self, out: str | os.PathLike[str] | None = None, *, pdf: bool = False) -> Path:
        """Write the tables and the report anew from the stored scores. Nothing is trained or attacked.

        Args:
            out: The folder to write to. By default the run's own.
            pdf: Whether to write each figure as PDF too, into ``figures/``.

        Returns:
            The path of the report.

        Example:
            ```py
            page = open_run("results").redraw("draft")
            ```
        """
        read = (job.receipt["inputs"].values() for job in self._stored.values() if job.rule == "report")
        inputs = max((keys for keys in read if not self._tables.isdisjoint(keys)), key=len, default=())
        folders = [self._root / self._stored[key].folder for key in inputs if key in self._stored]
        described = [folder for folder in folders if (folder / "description.json").is_file()]
        return redraw(self.folder, described, self.folder if out is None else Path(out).absolute(), pdf)

    @property
    def _root(self) -> Path:
        return run_folder(self.folder)

    @cached_property
    def _stored(self) -> dict[str, StoredJob]:
        return {job.key: job for job in stored_jobs(self._root)}

    @cached_property
    def _tables(self) -> set[str]:
        """The keys of the jobs that wrote these very scores."""
        checksum = file_checksum(self.folder / _SCORES)
        jobs = (job for job in self._stored.values() if job.rule == "tables")
        return {job.key for job in jobs if job.receipt["files"].get(_SCORES) == checksum}

    @cached_property
    def _ancestors(self) -> list[StoredJob]:
        keys = with_ancestors(self._tables, self._stored) & self._stored.keys()
        return [self._stored[key] for key in sorted(keys)]

    def _check_scored(self, job: StoredJob) -> None:
        now = outcome(job.receipt)
        if any(later.receipt.get("made_from", {}).get(job.key, now) != now for later in self._ancestors):
            raise InputError(
                f"{self._root / job.folder} was trained again after these scores were made, and came out "
                "otherwise. Run the benchmark again."
            )

    def _whole(self, key: str) -> Path:
        if key not in self._stored:
            raise InputError(f"{self.folder}: the job with the key {key} is not in the store. {_WAY_OUT}")
        folder = self._root / self._stored[key].folder
        if not holds(folder, self._stored[key].receipt["files"]):
            raise InputError(f"{folder} has a missing or damaged file. {_WAY_OUT}")
        return folder


def redraw(results: Path, descriptions: list[Path], out: Path, pdf: bool = False) -> Path:
    """Both folders are absolute. Nothing in `out` changes until everything is drawn."""
    if out.exists() and any(out.iterdir()) and not (out / _SCORES).exists():
        raise InputError(f"{out} holds other files than a run's results. Give a new or an empty folder.")
    record = read_record(results)
    page = page_names(record["page"])["report"] if record else "report.html"
    spec = ReportSpec(
        page=page,
        tables=results,
        descriptions=descriptions,
        recommendation=results if (results / "recommendation.json").is_file() else None,
        studies=_studies(results),
    )
    with TemporaryDirectory() as scratch:
        tables, pages = Path(scratch, "tables"), Path(scratch, "report")
        write_summaries(Results.read(results / _SCORES), tables)
        shutil.copyfile(results / _SCORES, tables / _SCORES)  # its bytes lead to the stored jobs
        # An assessment has the benchmark's page only on request.
        if pdf or not record or record["page"] != "report.html" or record["benchmark_page"]:
            pages.mkdir()
            report(spec, pages)
        if pdf:
            write_pdfs(spec, pages)
        out.mkdir(parents=True, exist_ok=True)
        root, kept = run_folder(out), _SCORES if out.samefile(results) else None
        home, copies = out.relative_to(root), []
        for rule, folder in (("tables", tables), ("report", pages)):
            names = [file.relative_to(folder).as_posix() for file in files_under(folder) if file.name != kept]
            places = summary_places(rule, home, page if rule == "report" else None)
            if names:
                copies.append(Copy(folder, names, home, [place for place in places if place.name != kept]))
        with locked(root), chdir(root):
            publish_together(copies)
            if record:
                redraw_page(record, out, apart=True)
    return out / "report.html"


def draw_from_headline(folder: Path, out: Path | None, pdf: bool = False) -> Path | None:
    """The page of a run of which only git's files are at hand. None for any other folder.

    The tables stay as they are, since they hold more than these files could give again.
    """
    places = (folder.absolute(), folder.absolute() / RESULTS)
    results = next((place for place in places if (place / "headline.csv").is_file()), None)
    if results is None or any((place / _SCORES).exists() for place in places):
        return None
    out = (out or results).absolute()
    if out != results and out.is_dir() and {path.name for path in out.iterdir()} - _DRAWN:
        raise InputError(f"{out} holds other files than a report. Give a new or an empty folder.")
    with TemporaryDirectory() as scratch:
        open_snapshot(str(results)).results.write(Path(scratch, _SCORES))
        spec = ReportSpec(tables=Path(scratch), descriptions=[], studies=_studies(results))
        (pages := Path(scratch, "report")).mkdir()
        report(spec, pages)
        if pdf:
            write_pdfs(spec, pages)
        out.mkdir(parents=True, exist_ok=True)
        root, names = run_folder(out), [file.relative_to(pages).as_posix() for file in files_under(pages)]
        home = out.relative_to(root)
        with locked(root), chdir(root):
            publish_together([Copy(pages, names, home, summary_places("report", home))])
    return out / spec.page


def _studies(results: Path) -> dict[str, Path]:
    folders = {name: study_folder(results, name) for name in STUDIES}
    return {name: folder for name, folder in folders.items() if (folder / "study.json").is_file()}


def redraw_assessment(folder: Path, out: Path | None, pdf: bool = False) -> Path | None:
    """The page of an assessment that has no tables of the benchmark. None for any other folder."""
    results = results_folder(folder)
    if results is None or (results / _SCORES).exists() or (record := read_record(results)) is None:
        return None
    if pdf:
        raise InputError(
            f"--pdf writes the benchmark's figures, and {folder} has none. Assess with --tables."
        )
    out = (out or results).absolute()
    if out.exists() and any(out.iterdir()) and not (out / FINDINGS).exists():
        raise InputError(f"{out} holds other files than an assessment's. Give a new or an empty folder.")
    redraw_page(record, out)
    return out / record["page"]
