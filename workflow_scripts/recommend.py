"""Assess the run's one dataset: choose a model, fit it on all rows, and write the cohort's page."""

from pathlib import Path

import pandas as pd

from robustsurv.assessment.assess import failure_message, file_rows, random_errors
from robustsurv.assessment.cross_validation import CrossValidation
from robustsurv.assessment.fit_cache import FitCache
from robustsurv.assessment.folds import Folds
from robustsurv.assessment.page.folder import report_files
from robustsurv.assessment.recommend import CandidateComparison, ReadingNotes
from robustsurv.assessment.stated_errors import StatedErrors
from robustsurv.benchmark.paths import FITS
from robustsurv.benchmark.specs.assessment import RecommendSpec
from robustsurv.data.files.cohort import read_cohort
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.source import Source
from robustsurv.data.files.subgroups import as_subgroups
from robustsurv.data.splits import Cohort, benchmark_cohort
from robustsurv.data.text import find_column
from robustsurv.writing import write_together

_Read = tuple[Cohort, ReadingNotes, pd.DataFrame, StatedErrors | None]


def run(spec: RecommendSpec, out: Path) -> None:
    cohort, notes, by, errors = _of_catalogue(spec, spec.table) if spec.table else _of_file(spec)
    notes.horizon(spec.question, cohort.outcomes)
    folds = Folds.of(cohort, spec.design.folds, spec.design.formula)
    validation = CrossValidation(folds, spec.design, FitCache(FITS.absolute()))
    validation.check_threat()
    comparison = CandidateComparison.of(
        validation, cores=1
    )  # a job has one, and its guard watches no other process
    found = comparison.answer(spec.question, notes, by, errors, _settings={})
    for name, cause in found.failures.items():
        print(failure_message(name, cause))
    files = found.stored() | report_files(found.findings, spec.page, spec.benchmark_page, apart=True)
    write_together({out / name: content for name, content in files.items()})


def _of_file(spec: RecommendSpec) -> _Read:
    source, reading = Source(spec.file), CohortOptions(**spec.options)
    read = read_cohort(source, by=spec.question.by, **spec.options)
    cohort, notes = file_rows(read, reading, list(spec.drop), spec.time_divisor)
    rows = cohort.frame.set_axis(read.row_numbers)
    return cohort, notes, read.subgroups, _errors(spec, source, reading, rows, notes)


def _of_catalogue(spec: RecommendSpec, folder: Path) -> _Read:
    table = pd.read_parquet(folder / "table.parquet").reset_index(drop=True)
    division = spec.model_dump(include={"events", "competing", "drop", "time_divisor"})
    columns = table.columns.drop(["pid", "time", "event"])
    names = [find_column(name, columns, "assessment.by") for name in spec.question.by]
    cohort = benchmark_cohort(table, **division, place="data.drop")
    notes = ReadingNotes(dropped=spec.drop, time_divisor=spec.time_divisor)
    errors = _errors(spec, Source.of(table), CohortOptions(time="time", event="event"), cohort.frame, notes)
    return cohort, notes, pd.DataFrame({name: as_subgroups(table[name]) for name in names}), errors


def _errors(
    spec: RecommendSpec, source: Source, reading: CohortOptions, rows: pd.DataFrame, notes: ReadingNotes
) -> StatedErrors | None:
    pairs = f"{spec.replicates}:{spec.sheet}" if spec.sheet else spec.replicates
    options = {"uncertainty": spec.uncertainty, "replicates": pairs, "reference": spec.reference}
    return random_errors(source, reading, rows, notes, spec.design.threat, options)
