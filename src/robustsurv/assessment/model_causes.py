"""Which of a model's causes a file's event is, and whether the two agree on what competes."""

from collections.abc import Iterator
from pathlib import Path

from robustsurv.assessment.findings import name_outcome
from robustsurv.data.files.model_cohort import ModelCohort
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.questions import DoubtError, FileQuestion
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel


def checked_cause(model: FittedModel, given: int | None) -> int | None:
    """The cause that ``--cause`` names, or else the event of a model that was fitted on a read file."""
    if given is None:
        return 1 if not getattr(model, "has_own_codes", True) else None
    if given not in model.causes_:
        has = f"the causes {' and '.join(map(str, model.causes_))}" if model.causes_ else "one kind of event"
        raise InputError(
            f"--cause {given}: the model has {has}. Leave the option out, or give one of its own."
        )
    return given


def model_cause(
    path: Path, model: FittedModel, cohort: ModelCohort, said: CohortOptions, given: int | None
) -> int | None:
    """None for a model of one kind of event. Otherwise the file's codes serve if they are the model's."""
    cause, column = checked_cause(model, given), cohort.outcome_columns["event"]
    if len(model.causes_) > 1 and not (said.competing or said.censor_values):
        raise InputError(
            f"{path}: the model gives incidences under competing events, but nothing in the file is said to "
            "compete. If such events were censored, the model's risks would look too low. Name them with "
            "--competing-value CODE, or with --competing-event COL. If nobody had one, say so with "
            f'--censor-value and the code that "{column}" has in the censored rows.'
        )
    if cause is not None or not model.causes_:
        return cause
    own, codes = set(map(str, model.causes_)), cohort.event_codes
    if len(codes) == 1 and not said.competing_event and {*codes, *said.competing_values} == own:
        return int(codes[0])
    if len(own) == 1:
        return model.causes_[0]
    event = name_outcome(column, codes)
    seen = f"The model has {len(own)} causes, and the file's codes do not show which of them {event} is."
    choices = {f"it is the model's cause {each}": {"cause": each} for each in model.causes_}
    raise DoubtError(path, [FileQuestion(None, seen, choices, ranked=False)])


def cause_cautions(model: FittedModel, cohort: ModelCohort, said: CohortOptions) -> Iterator[str]:
    if said.competing and not model.causes_:
        yield (
            "The model has one kind of event, and its risks are read as incidences. That is right for a "
            "Fine-Gray model. One that was fitted with the competing events censored overstates them."
        )
    elif len(model.causes_) > 1 and (not said.competing or cohort.censored_codes > 1):
        yield (
            "The model allows for competing events. If any of the censored rows had one, the observed risks "
            "are too high."
        )
    yield from cohort.cautions
