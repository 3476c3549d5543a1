"""An assessment of the model that a formula specifies: reading only its columns, and checking it on them."""

from collections.abc import Callable
from dataclasses import replace

from robustsurv.assessment.cross_validation import ignoring_separation
from robustsurv.assessment.model_threat import NOT_IN_FORMULA
from robustsurv.assessment.settings import AssessmentDesign
from robustsurv.data.files.cohort import NOT_NAMED, FileCohort
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.source import Source
from robustsurv.data.splits import Cohort
from robustsurv.data.text import matches
from robustsurv.errors import InputError
from robustsurv.methods.candidates import candidates

_Read = tuple[CohortOptions, FileCohort]


def read_for_formula(
    formula: str, source: Source, reading: CohortOptions, read: Callable[[Source, CohortOptions], _Read]
) -> _Read:
    """`read` the formula's columns alone, each as the type that the formula makes of it."""
    from robustsurv.models.formula.terms import Terms  # which loads formulaic

    terms = Terms.of(formula)
    if reading.only:
        raise InputError("--formula names the only inputs already. Leave out --only.")
    for option, names in {
        "--keep": reading.keep,
        "--category": reading.categories,
        "--number": reading.numbers,
    }.items():
        for name in (name for name in names if not matches(name, terms.columns)):
            raise InputError(
                f'{option}: "{name}" is {NOT_IN_FORMULA}, so it is no input. Leave it out there.'
            )
    # A column that one factor takes as levels can be a number to another.
    levels = [name for name in terms.categories if name not in (*terms.plain, *terms.numbers)]
    types = {
        "only": terms.columns,
        "categories": [*reading.categories, *(name for name in levels if not matches(name, reading.numbers))],
        "numbers": [
            *reading.numbers,
            *(name for name in terms.numbers if not matches(name, reading.categories)),
        ],
    }
    try:
        reading, found = read(
            source, CohortOptions.checked(reading.model_dump(exclude_unset=True) | types, "assess")
        )
    except InputError as error:
        if type(error) is not InputError:
            raise
        # The reader names the options that the formula stands for.
        message = str(error)
        for option, given in {
            "--only": [],
            "--category": reading.categories,
            "--number": reading.numbers,
        }.items():
            message = message if given else message.replace(source.worded(option), source.worded("--formula"))
        raise InputError(message) from None
    for name in (name for name in terms.columns if not matches(name, found.features.columns)):
        reason = found.dropped[matches(name, found.dropped)[0]]
        raise InputError(f'{source}: --formula: "{name}" is no input ({reason}). Take it out, or see --keep.')
    unnamed = [name for name, reason in found.dropped.items() if reason == source.worded(NOT_NAMED)]
    return reading, replace(found, dropped=found.dropped | dict.fromkeys(unnamed, NOT_IN_FORMULA))


def check_formula(design: AssessmentDesign, cohort: Cohort) -> None:
    """Refuse a formula that these rows cannot be fitted with, or that an error can leave without a value."""
    from robustsurv.assessment.formula_rows import check_defined  # which loads the importers

    model = candidates(design.methods[0])[0].set_params(impute=design.impute, scale=design.scale)
    with ignoring_separation():
        model.fit(cohort.frame, cohort.outcomes)
    check_defined(model, cohort.frame, design.threat)
