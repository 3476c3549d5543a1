"""`assess`: from a table to a chosen model and its findings, with every check before the first fit."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from robustsurv.assessment.assessed import Assessed
from robustsurv.assessment.cross_validation import CrossValidation
from robustsurv.assessment.fit_cache import FitCache
from robustsurv.assessment.folder import DATASET
from robustsurv.assessment.folds import Folds
from robustsurv.assessment.model_threat import check_is_feature, match_threat, threat_changes
from robustsurv.assessment.recommend import CandidateComparison, ReadingNotes
from robustsurv.assessment.settings import (
    ERROR_OPTIONS,
    RANDOM_ERRORS,
    AssessmentParameters,
    Question,
    as_question,
    check_defences,
    read_options,
)
from robustsurv.assessment.specified import check_formula, read_for_formula
from robustsurv.assessment.stated_errors import StatedErrors, stated_errors
from robustsurv.data.files.cohort import FileCohort, read_cohort
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.source import Source
from robustsurv.data.schema import level_numbers
from robustsurv.data.splits import Cohort, benchmark_cohort
from robustsurv.data.text import matches, quoted
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import InputError
from robustsurv.methods.fitting import check_training
from robustsurv.methods.plugins import plugin_traits
from robustsurv.methods.settings import PluginTraits
from robustsurv.outcomes import Array
from robustsurv.sections import overlay, validated
from robustsurv.threat import Threat
from robustsurv.uncertainty.uncertainty import Uncertainty
from robustsurv.wording import counted, duration, one_line

_HOW_TO_STATE = "State yours with --uncertainty, --replicates, --tolerance or --category-changes."


def assess(
    source: Any,
    *,
    at: float | None = None,
    threshold: float | None = None,
    by: str | Sequence[str] = (),
    uncertainty: Uncertainty | Mapping[str, Any] | None = None,
    replicates: Any = None,
    tolerance: Mapping[str, float | str] | None = None,
    methods: Sequence[str] | None = None,
    formula: str | None = None,
    cores: int | None = None,
    **options: Any,
) -> Assessed:
    """Choose and fit a model for a cohort, and find how far it can be trusted, as ``robustsurv assess`` does.

    Nothing is written until you call the result's ``write``. The `options` are the command's, as keywords:

    - Those of `read_cohort` say how the table is read. ``event`` is required, and so is ``time``, or else
      ``start`` and ``end``.
    - ``reference`` is ``"first"`` or ``"second"``, if that one of two readings is the true value. ``box`` is
      a level such as 0.95, and makes the threat the box that holds a patient's random errors so often.
    - ``ranges``, ``fixed`` and ``category_changes`` join `tolerance`, as in a `Threat`. Or give a whole one
      as ``threat``. No error is assumed.
    - ``time_unit`` names the unit of the times, and ``cohort_name`` and ``outcome_name`` go on the page.
    - ``folds`` is the number of folds, by default 5. ``challengers`` are the methods that lose a tie.
    - The keys of ``--set`` that define methods are keywords too: ``per_method``, ``training``, ``data``,
      ``select``, ``device``, ``scoring``, ``per_attack`` and ``per_metric``.

    With five folds, each candidate is fitted 15 times, and the winner once more. The choice is repeated
    without each fold, and those choices must support the winner. It leaves if most of them are simpler, with
    no model as the simplest, or if none is the winner and one is a simpler model. The candidates that are
    supported are then compared again.

    Args:
        source: A dataframe (pandas, polars, Arrow or another that narwhals reads), or the path of a file, as
            for `read_cohort`.
        at: The horizon, in the table's unit of time. By default a round time at which many are followed.
        threshold: The probability of the event by then from which one would act.
        by: Columns that make subgroups. They need not be inputs.
        uncertainty: Random errors, as an `Uncertainty` or its dictionary. They are saved with the model.
        replicates: A dataframe or a file of second readings, to learn such errors from and to check them by.
        tolerance: How wrong each of these columns may be, in its own units (``2``) or as a share (``"10%"``).
        methods: The candidates, by their registered names or those of ``per_method``. By default Cox's model,
            an additive one, boosted trees and Kaplan-Meier, and with a stated error a defended additive one.
        formula: Specifies a Cox model, as for `Cox`. Nothing is then chosen: that model is scored by
            cross-validation and saved, and only its columns are inputs.
        cores: The most processes that fit side by side, by default one for each core. They start only for
            work that repays it, sooner if you give this, and their number changes no result.
        options: As listed above.

    Returns:
        An `Assessed`, with the ``model`` and the ``findings``. Its ``ask`` takes another horizon, threshold
        or subgroups, and trains nothing.

    Raises:
        DoubtError: Where the table can be read in two ways. It lists each doubt, and what settles it.

    Warns:
        RuntimeWarning: For each candidate that could not be fitted. The choice goes on without it.

    Example:
        >>> from robustsurv import assess
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> found = assess(table, time="years", event="died", at=1, tolerance={"x0": 0.1}, methods=["cox"])
        >>> found.method, found.findings.performance.scores["concordance"].low > 0.5
        ('cox', True)
        >>> found.model.predict_survival(table[:3], [1]).shape
        (3, 1)
        >>> found.ask(at=0.5, threshold=0.3).write("assessment").as_posix()
        'assessment/results/report.html'
    """
    if cores is not None and not (isinstance(cores, int | np.integer) and cores > 0):
        raise InputError(f"cores must be a whole number above 0, not {cores!r}.")
    source = Source.of(source, keywords=True)
    options |= {"at": at, "threshold": threshold, "by": by, "tolerance": tolerance, "methods": methods}
    options |= {"uncertainty": uncertainty, "replicates": replicates, "formula": formula}
    found = Assessment.checked(source, _with_parts_of_threat(options)).run(cores)
    for name, cause in found.failures.items():
        warnings.warn(failure_message(name, cause), RuntimeWarning, stacklevel=2)
    return found


def _with_parts_of_threat(options: dict[str, Any]) -> dict[str, Any]:
    """The `options` with any ``threat`` as the options that make it up."""
    parts = {name: options.pop(name, None) for name in ERROR_OPTIONS}
    errors = threat_changes(options.pop("threat", None), **parts)
    return _with_threat(options, errors)


def _with_threat(options: dict[str, Any], errors: dict[str, Any]) -> dict[str, Any]:
    """`errors` are arguments of a `Threat`. Those that have no option of their own go under ``threat``."""
    named = {name: value for name in ("categories", "level") if (value := errors.pop(name, None)) is not None}
    options = overlay(options, {"threat": named}) if named else options
    if not (eps := errors.pop("eps", 0)):
        return options | errors
    if errors.get("tolerance"):
        raise InputError(
            "threat: an assessment takes tolerances, or an eps for all numbers. Give one of them."
        )
    return overlay({"training": {"eps": eps}}, options | errors)


def failure_message(method: str, cause: str) -> str:
    return f"{method} could not be fitted, and takes no part in the choice. {cause}"


@dataclass(frozen=True)
class Assessment:
    """One that has passed every check, and is ready to `run`.

    Attributes:
        reading: The options with which the `source` was read.
        given: The `parameters` as they were stated, with the defaults of `assess`.
        by: The rows' labels for each column of the question.
        row_numbers: Of the cohort's rows in the `source`.
        random: The options on random errors, as they were given. `errors` is what they come to, if anything.
    """

    source: Source
    reading: CohortOptions
    given: dict[str, Any]
    parameters: AssessmentParameters
    notes: ReadingNotes
    by: pd.DataFrame
    validation: CrossValidation
    row_numbers: Array
    random: dict[str, Any]
    errors: StatedErrors | None

    @classmethod
    def checked(cls, source: Any, options: Mapping[str, Any], cache: FitCache | None = None) -> Self:
        """From the keywords of `assess`. The options are checked first, since reading can take long."""
        source = Source.of(source)
        with source.wording_errors():
            return cls._checked(source, options, cache)

    @classmethod
    def _checked(cls, source: Source, options: Mapping[str, Any], cache: FitCache | None) -> Self:
        options = dict(options)
        random = {name: options.pop(name, None) for name in (*RANDOM_ERRORS, "box")}
        reading, given, parameters = _read_options(source, options)
        random |= {
            name: getattr(parameters.assessment, name) for name in RANDOM_ERRORS if random[name] is None
        }
        traits: dict[str, PluginTraits] = {}
        if (formula := parameters.assessment.formula) is None:
            # A box is known only once the table is read.
            traits = {} if random["box"] else _checked_methods(parameters, reading, cache)
            reading, read = _read(source, reading, parameters)
        else:
            reading, read = read_for_formula(formula, source, reading, partial(_read, parameters=parameters))
        cohort, notes = file_rows(read, reading, parameters.data.drop, parameters.data.time_divisor)
        rows = cohort.frame.set_axis(read.row_numbers)
        errors = random_errors(source, reading, rows, notes, parameters.full_threat, random)
        if errors and errors.box:
            _, given, parameters = _read_options(source, _with_threat(options, errors.changes))
            traits = _checked_methods(parameters, reading, cache)
        numbers = list(read.features.select_dtypes("number"))
        given["threat"] = match_threat(given["threat"], read.features.columns, numbers, read.dropped)
        parameters = validated(AssessmentParameters, given)
        design = parameters.design(parameters, traits, reading.competing)
        try:
            validation = CrossValidation(Folds.of(cohort, design.folds, formula), design, cache)
            validation.check_threat()
            if formula is not None:
                check_formula(design, replace(cohort, frame=rows))
        except InputError as error:
            raise InputError(f"{source}: {error.for_command_line()}") from None
        notes.horizon(parameters.assessment.question, cohort.outcomes)
        return cls(
            source,
            reading,
            given,
            parameters,
            notes,
            read.subgroups,
            validation,
            read.row_numbers,
            random,
            errors,
        )

    def run(self, cores: int | None = None) -> Assessed:
        with self.source.wording_errors():
            return self._answer(CandidateComparison.of(self.validation, cores))

    @property
    def settings(self) -> dict[str, Any]:
        """As assessment.json records them, without the folder of the file."""
        file = {"path": self.source.name, **self.reading.model_dump(exclude_unset=True)}
        settings = self.parameters.model_dump(mode="json", exclude_unset=True) | {"files": {DATASET: file}}
        if not self.errors:
            return settings
        pairs, stated = self.errors.replicates, self.errors.stated.describe()
        random = {
            "uncertainty": stated,
            "replicates": pairs and pairs.source.name,
            "reference": self.errors.reference,
        }
        return overlay(settings, {"assessment": {name: value for name, value in random.items() if value}})

    def describe(self) -> str:
        """How the table was read, and what is taken to be wrong."""
        cohort, notes, threat = self.validation.folds.cohort, self.notes, self.validation.design.threat
        left_out: dict[str, list[str]] = {}
        for name, reason in notes.dropped.items():
            left_out.setdefault(reason, []).append(name)
        competing = f", {counted(n, 'competing event')}" if (n := cohort.outcomes.competes.sum()) else ""
        lines = [
            f"{self.source}: {len(cohort):,} rows, {cohort.patient.max() + 1:,} patients, "
            f"{cohort.outcomes.event.sum():,} events{competing}.",
            self._describe_outcome(),
            *([f"Formula: {one_line(formula)}"] if (formula := self.validation.design.formula) else []),
            f"Numbers: {quoted(list(cohort.frame.select_dtypes('number')), 30) or 'none'}.",
            f"Categories: {quoted(list(cohort.frame.select_dtypes('category')), 30) or 'none'}.",
            *(f"Left out {quoted(names, 30)}: {reason}." for reason, names in left_out.items()),
            *notes.remarks,
            *notes.cautions,
        ]
        if self.errors and (lab := self.errors.uncertainty):
            each = "; ".join(f'"{name}" {words}' for name, words in lab.describe().items())
            lines += [*self.errors.remarks, f"Random errors: {each or 'none'}."]
        if threat.allows_error or not self.errors:
            lines.append(describe_threat(threat) + ("" if threat.allows_error else f" {_HOW_TO_STATE}"))
        return "\n".join(lines)

    def _describe_outcome(self) -> str:
        question, columns = self.parameters.assessment, self.notes.outcome
        at, unit = self.notes.horizon(question, self.validation.folds.cohort.outcomes)
        chosen = " (chosen from the follow-up; --at gives another)" if question.at is None else ""
        unnamed = "" if unit else " The unit of time is not known: --time-unit names it."
        since = f' from entry ("{columns["entry"]}")' if "entry" in columns else ""
        return f'Outcome: "{columns["event"]}" by {duration(at, unit)}{since}{chosen}.{unnamed}'

    def _answer(self, comparison: CandidateComparison) -> Assessed:
        def ask(changes: dict[str, Any]) -> Assessed:
            with self.source.wording_errors():
                return self._asked(changes)._answer(comparison)

        question = self.parameters.assessment.question
        found = comparison.answer(
            question, self.notes, self.by, self.errors, _settings=self.settings, _ask=ask
        )
        _ = found.findings  # now, before the caller can change the model or the rows
        return found

    def _asked(self, changes: dict[str, Any]) -> Self:
        """The same under another question. New subgroups come from the source, which must be unchanged."""
        # The candidates were trained against a box, so its errors cannot change.
        valid = [*Question.model_fields, *(() if self.random["box"] else RANDOM_ERRORS)]
        for name in changes.keys() - set(valid):
            raise InputError(
                f'ask takes {", ".join(valid)}, and not "{name}". For any other option, call assess again.'
            )
        random, errors = self.random, self.errors
        if asked := {name: changes.pop(name) for name in RANDOM_ERRORS if name in changes}:
            random, rows = random | asked, self.validation.folds.cohort.frame.set_axis(self.row_numbers)
            errors = random_errors(
                self.source, self.reading, rows, self.notes, self.parameters.full_threat, random
            )
        given = overlay(self.given, {"assessment": as_question(changes)}) if changes else self.given
        parameters, by, notes = validated(AssessmentParameters, given), self.by, self.notes
        if (columns := parameters.assessment.by) != self.parameters.assessment.by:
            read = read_cohort(self.source, by=columns, **self.reading.model_dump(exclude_unset=True))
            cohort = file_rows(read, self.reading, parameters.data.drop, parameters.data.time_divisor)[0]
            folds = Folds.of(cohort, parameters.assessment.folds, parameters.assessment.formula)
            if folds.checksum != self.validation.folds.checksum:
                raise InputError(f"{self.source} has changed since it was assessed. Assess it again.")
            by, notes = read.subgroups, replace(notes, capitals=read.capitals)
        return replace(
            self, given=given, parameters=parameters, by=by, notes=notes, random=random, errors=errors
        )


def _read_options(
    source: Source, options: Mapping[str, Any]
) -> tuple[CohortOptions, dict[str, Any], AssessmentParameters]:
    reading, given = read_options(options)
    given = overlay({"assessment": {"cohort_name": source.name if source.path else None}}, given)
    return reading, given, validated(AssessmentParameters, given)


def _checked_methods(
    parameters: AssessmentParameters, reading: CohortOptions, cache: FitCache | None
) -> dict[str, PluginTraits]:
    """What the plug-ins say of themselves, once every method has passed its checks."""
    check_defences(parameters)
    with cache.watching() if cache and parameters.plugin_uses() else nullcontext():
        traits = {use.place: plugin_traits(use) for use in parameters.plugin_uses()}
        for method in parameters.design(parameters, traits, reading.competing).methods:
            check_training(method, method.method)
    return traits


def random_errors(
    source: Source,
    reading: CohortOptions,
    rows: pd.DataFrame,
    notes: ReadingNotes,
    threat: Threat,
    options: Mapping[str, Any],
) -> StatedErrors | None:
    """What the `options` on random errors come to, for the cohort's `rows` by their numbers in the source."""
    if all(value is None for value in options.values()):
        return None
    for name in typed if isinstance(typed := options["uncertainty"], Mapping) else ():
        check_is_feature(str(name), rows.columns, notes.dropped, "--uncertainty")
    limits = {name: value for name, value in asdict(threat).items() if value}
    return stated_errors(source, rows, **options, limits=limits, reading=reading, id_column=notes.id)


def file_rows(
    read: FileCohort, reading: CohortOptions, drop: Sequence[str], time_divisor: float
) -> tuple[Cohort, ReadingNotes]:
    """The rows of a user's table, after ``data.drop`` and ``data.time_divisor``."""
    table = pd.DataFrame({"pid": read.patient, "time": read.outcomes.time, "event": read.outcomes.codes})
    cohort = benchmark_cohort(
        table,
        read.features,
        competing=[2] * reading.competing,
        drop=drop,
        time_divisor=time_divisor,
        place="data.drop",
    )
    codes = {"event_values", "competing_values", "censor_values", "where"}
    return cohort, ReadingNotes(
        dropped=read.dropped | dict.fromkeys(drop, "named in data.drop"),
        rows_left_out=read.rows_left_out,
        remarks=read.remarks,
        cautions=read.cautions,
        spellings=read.spellings,
        capitals=read.capitals,
        outcome=read.outcome_columns | reading.model_dump(include=codes, exclude_defaults=True),
        id=read.id_column,
        time_divisor=time_divisor,
    )


def _read(
    source: Source, reading: CohortOptions, parameters: AssessmentParameters
) -> tuple[CohortOptions, FileCohort]:
    """A column of two numbers is a category, unless it was given a tolerance."""
    by, options, flags = parameters.assessment.by, reading.model_dump(exclude_unset=True), []
    read = read_cohort(source, by=by, **options)
    categories = read.features.select_dtypes("category")
    for typed in parameters.threat.tolerance:
        for name in matches(typed, categories.columns):
            levels = [
                read.spellings.get(name, {}).get(each, each) for each in categories[name].cat.categories
            ]
            two_numbers = len(levels) == 2 and np.isfinite(level_numbers(levels)).all()
            if two_numbers and not matches(name, reading.categories):
                flags.append(name)
    if not flags:
        return reading, read
    options["numbers"] = [*reading.numbers, *flags]
    return CohortOptions(**options), read_cohort(source, by=by, **options)
