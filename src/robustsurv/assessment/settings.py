"""What an assessment is asked, and which methods it compares. Planning reads this, so it imports no numpy."""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator
from pydantic_core import PydanticSerializationError, to_jsonable_python

from robustsurv.data.files.options import CohortOptions, split_sheet
from robustsurv.data.time_units import as_unit
from robustsurv.entries import Imputation
from robustsurv.errors import InputError, unknown
from robustsurv.methods.definition import MethodDefinition
from robustsurv.methods.settings import MethodParameters, PluginTraits, Settings
from robustsurv.sections import Positive, Section, check_names, distinct, overlay, validated
from robustsurv.threat import Threat

ERROR_OPTIONS = ("tolerance", "ranges", "fixed", "category_changes")
RANDOM_ERRORS = ("uncertainty", "replicates", "reference")
_OF_THE_CHOICE = ("folds", "challengers", "formula")
_NO_INPUTS, _SPECIFIED = "kaplan_meier", "cox"
# Models that a reader can follow term by term, simplest first. Trees train quickly, but are not among them.
_READABLE = (_NO_INPUTS, "cox", "additive")


class Question(Section):
    """What can be asked of fitted candidates. None of it bears on what is trained or chosen."""

    at: Positive | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    time_unit: Annotated[str, AfterValidator(as_unit)] | None = None
    by: Annotated[list[str], AfterValidator(distinct)] = []
    cohort_name: str | None = None
    outcome_name: str | None = None


class AssessmentOptions(Question):
    """The key ``assessment`` of params.yaml."""

    folds: Annotated[int, Field(ge=3, le=20, strict=True)] = 5
    challengers: list[str] = []
    formula: str | None = Field(default=None, exclude_if=lambda text: text is None)
    uncertainty: dict[str, Any] | None = None
    replicates: str | None = None
    reference: Literal["first", "second"] | None = None
    page: Literal["cohort.html", "report.html"] = "cohort.html"

    @property
    def replicates_file(self) -> str | None:
        """Without the name of a sheet."""
        return self.replicates and split_sheet(self.replicates)[0]

    @property
    def question(self) -> Question:
        return Question(**self.model_dump(include=set(Question.model_fields)))


class AssessmentDesign(BaseModel, frozen=True):
    """All that bears on the fits and on the choice among them, apart from the rows.

    Attributes:
        methods: Those that may be saved, simplest first.
        reference: The method that ignores the inputs. It need not be one of `methods`.
        challengers: The methods that lose a tie.
        formula: That of the one method, if the user specified the model. Nothing is then chosen.
        threat: The errors that were stated, at their full size.
        impute: For the methods that have no such option of their own.
    """

    methods: list[MethodDefinition]
    reference: MethodDefinition
    challengers: list[str] = []
    formula: str | None = None
    folds: int = 5
    threat: Threat = Threat()
    impute: Imputation = "mean"
    scale: Literal["standard", "minmax"] = "standard"

    @property
    def candidates(self) -> dict[str, MethodDefinition]:
        """Every method that is fitted, by name, with the reference first."""
        return {each.method: each for each in (self.reference, *self.methods)}


class AssessmentParameters(MethodParameters):
    """The keys of params.yaml that bear on an assessment."""

    assessment: AssessmentOptions = AssessmentOptions()

    @model_validator(mode="after")
    def _known_challengers(self) -> Self:
        check_names("method", self.assessment.challengers, self.known_methods, "assessment.challengers")
        return self

    def design(
        self, settings: Settings, traits: Mapping[str, PluginTraits], competing: bool
    ) -> AssessmentDesign:
        """The arguments are those of `definition`."""
        if settings.threat.level and settings.training.eps != 1:
            raise InputError("threat.level is true of the box at its full size, so training.eps must be 1.")
        methods = [self.definition(name, settings, traits, competing) for name in self.methods]
        if (formula := self.assessment.formula) is not None:
            options = {"formula": formula}
            methods = [MethodDefinition(method=_SPECIFIED, model="cox", options=options, competing=competing)]
        # No method's name can start with an underscore.
        name = "_" * (_NO_INPUTS in self.methods) + _NO_INPUTS
        unlisted = MethodDefinition(method=name, model=_NO_INPUTS, competing=competing)
        return AssessmentDesign(
            methods=sorted(methods, key=_complexity),
            reference=next((each for each in methods if each.model == _NO_INPUTS), unlisted),
            challengers=self.assessment.challengers,
            formula=formula,
            folds=self.assessment.folds,
            threat=settings.full_threat,
            impute=settings.data.impute or "mean",
            scale=settings.data.scale,
        )


def read_options(options: Mapping[str, Any]) -> tuple[CohortOptions, dict[str, Any]]:
    """The keywords of `assess` as how to read the table, and as `AssessmentParameters` with its defaults."""
    reading, errors, changes = _sorted_options(options)
    return reading, _with_defaults(errors, changes, reading.competing)


def as_question(asked: dict[str, Any]) -> dict[str, Any]:
    """With `by` as a list, also for one column or none."""
    by = asked.get("by")
    return asked | {"by": [by] if isinstance(by, str) else list(by or ())} if "by" in asked else asked


def check_defences(parameters: AssessmentParameters) -> None:
    """Refuse a defended method that has no error to be trained against."""
    if parameters.full_threat.allows_error:
        return
    for name in parameters.methods:
        method = parameters.method(name)
        if method.defences and "threat" not in method.options | method.tried:
            raise InputError(
                f'methods: "{name}" is trained against measurement error, and none was stated. Say how wrong '
                "the inputs may be with --tolerance COL=AMOUNT, --category-changes N or --box, or leave it "
                "out."
            )


def _sorted_options(options: Mapping[str, Any]) -> tuple[CohortOptions, dict[str, Any], dict[str, Any]]:
    """How the table is read, the errors in the options of their own, and the other parameters."""
    kinds = (
        CohortOptions.model_fields,
        ERROR_OPTIONS,
        (*Question.model_fields, *_OF_THE_CHOICE),
        AssessmentParameters.model_fields,
    )
    valid = [name for names in (*kinds, RANDOM_ERRORS, ["box"]) for name in names]
    for name in (name for name in options if name not in valid):
        raise InputError(f"assess: {unknown('option', name, valid)}")
    if options.get("event") is None:
        raise InputError('assess: say which column holds the event, as in event="died".')
    reading, errors, asked, changes = (
        {name: value for name, value in options.items() if name in names and _is_given(name, value)}
        for names in kinds
    )
    if isinstance(changes.get("methods"), str):
        changes["methods"] = [changes["methods"]]
    if asked := {name: value for name, value in as_question(asked).items() if value != []}:
        changes = overlay({"assessment": asked}, changes)
    try:
        to_jsonable_python(changes.get("per_method"))
    except PydanticSerializationError as error:
        raise InputError(
            f"per_method takes numbers, text and lists, and code as module:name. {error}"
        ) from None
    return CohortOptions.checked(reading, "assess"), errors, changes


def _is_given(name: str, value: Any) -> bool:
    """Only in a `Threat` is None a value, which asks for the SAWAR paper's ball."""
    return value is not None or name == "category_changes"


def _with_defaults(errors: Mapping[str, Any], changes: Mapping[str, Any], competing: bool) -> dict[str, Any]:
    """An input may be wrong only by a tolerance, a change of category, or a ``training.eps``."""
    defended = ["additive_separation"] if Threat(**errors).allows_error else []
    exact = {
        "methods": ["cox", "additive", *defended, "boosting", "aalen_johansen" if competing else _NO_INPUTS],
        # The choice fits each candidate 15 times, and this search is by far the slowest of them.
        "per_method": {name: {"options": {"quick": True}} for name in defended},
        "training": {"eps": 0},
        "threat": {"category_changes": 0, **errors},
        "assessment": {"challengers": ["boosting"], "page": "report.html"},
    }
    if isinstance(asked := changes.get("assessment"), dict) and asked.get("formula") is not None:
        exact |= _specified(asked["formula"], {*changes, *asked})
    stated = validated(AssessmentParameters, overlay(exact, changes))
    return reduce(overlay, [_size_of_errors(stated), changes], exact)


def _specified(formula: Any, given: Collection[str]) -> dict[str, Any]:
    """The one method of a formula, for any tables of the benchmark. `given` are the user's other keys."""
    for name in (name for name in ("methods", "per_method", "select", "challengers") if name in given):
        raise InputError(
            f'--formula specifies the one model to fit, and "{name}" is for choosing among several. '
            "Give only one of the two."
        )
    return {
        "methods": [_SPECIFIED],
        "per_method": {_SPECIFIED: {"model": "cox", "options": {"formula": formula}}},
    }


def _size_of_errors(stated: Settings) -> dict[str, Any]:
    """The eps at which the errors have the size that was `stated`."""
    threat = stated.threat
    if stated.training.eps:
        return {}
    if threat.tolerance and threat.unit().allows_error:
        return {"training": {"eps": 1}}
    if threat.category_changes:  # which are the same at any eps above 0
        return {"training": {"eps": 1}, "threat": {"exact_numbers": True}}
    return {}


def _complexity(method: MethodDefinition) -> tuple[int, bool, float]:
    if method.model in _READABLE:
        return _READABLE.index(method.model), bool(method.defences), method.cost
    return len(_READABLE), False, method.cost
