"""A file's times in a model's unit, and the checks that both reach the horizon."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.files.questions import Answer, DoubtError, FileQuestion
from robustsurv.data.files.source import Source
from robustsurv.data.time_units import as_unit, days_in, unit_in_name
from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics.follow_up import SAME_TIME, FollowUp
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array, Outcomes
from robustsurv.wording import duration

_UNITS = ("days", "weeks", "months", "years")
_LIFETIME_IN_DAYS = 125 * 365.25
# Follow-up that is cut at 1,825 days was meant to reach five years, which are 1,826.25.
LEAP_DAYS = 1e-3
# Units differ by a factor of 4 at the least. So few events show nothing.
_OTHER_SIZE, _OTHER_RISK, _FEWEST_EVENTS = 3, 4, 5


@dataclass(frozen=True)
class TimeUnits:
    """The units of a model and of a file. Where only one is known, it is taken for both.

    Attributes:
        times: Names the file's times in a message.
        model_stated, file_stated: Whether that unit is known, and not just taken to be the other's.
    """

    source: Source
    times: str
    model_unit: str | None
    file_unit: str | None
    model_stated: bool
    file_stated: bool
    from_entry: bool

    @classmethod
    def of(
        cls, source: Source, columns: Mapping[str, str], model_unit: str | None, given: str | None
    ) -> Self:
        """`columns` are the outcome's, by role, and `given` is ``--time-unit``."""
        if "time" in columns:
            times, shown = f'column "{columns["time"]}"', unit_in_name(columns["time"])
            if "entry" in columns:
                times = f'the time from "{columns["entry"]}" to "{columns["time"]}"'
        else:
            times, shown = f'the time from "{columns["start"]}" to "{columns["end"]}"', "days"
        given = None if given is None else as_unit(given)
        if given and shown and given != shown:
            mend = ", or rename the column if its name is wrong" * ("time" in columns)
            raise InputError(
                f"--time-unit {given}: {times} says that it is in {shown}. This option gives the unit of "
                f"the file's times, and --at is in the model's. Give --time-unit {shown}{mend}."
            )
        unit = given or shown
        if model_unit and unit and model_unit.lower() != unit.lower():
            if not (days_in(model_unit) and days_in(unit)):
                raise InputError(
                    f"{source}: {times} is in {unit} and the model's times are in {model_unit}, which cannot "
                    f"be converted. Give the file a time column in {model_unit}."
                )
            if not given and "time" in columns:
                seen = f"By its name, {times} is in {unit}, but the model's times are in {model_unit}."
                choices = {f"it is in {unit}, and --at in {model_unit}": {"time_unit": unit}}
                raise DoubtError(source, [FileQuestion(None, seen, choices)])
        stated = bool(model_unit), bool(unit)
        return cls(source, times, model_unit or unit, unit or model_unit, *stated, "entry" in columns)

    def outcomes(self, read: Outcomes, at: float) -> tuple[Outcomes, list[str]]:
        """In the model's unit, with sentences on what was done. They must reach `at`, with an event."""
        time, event = read.time, read.event
        if time.max() * (days_in(self.file_unit) or 0) > _LIFETIME_IN_DAYS:
            seen = f"{self._reaches(time.max())}, and nobody is followed for so many {self.file_unit}."
            possible = [unit for unit in _UNITS if time.max() * _days(unit) <= _LIFETIME_IN_DAYS]
            self._ask(seen, possible or ["hours"])
        factor, remarks = unit_factor(self.file_unit, self.model_unit), []
        scaled = time * factor
        if factor != 1:
            remarks.append(
                f"The file's times are in {self.file_unit}, and were converted to the model's "
                f"{self.model_unit}. A year is 365.25 days, or 12 months."
            )
            if at * (1 - LEAP_DAYS) <= scaled.max() < at * (1 - SAME_TIME):
                scaled = np.where(time == time.max(), at, scaled)
                remarks.append(
                    f"Follow-up ends at {duration(time.max(), self.file_unit)}, which is taken to be "
                    f"{duration(at, self.model_unit)}."
                )
        elif not self.model_stated:
            unit = f", which are in {self.file_unit}" if self.file_unit else ". Name it with --time-unit"
            remarks.append(
                f"The model states no unit of time, so it is taken to be that of the file's times{unit}."
            )
        first = scaled[event].min(initial=np.inf)
        if scaled.max() < at * (1 - SAME_TIME):
            fault = f"nobody in {self.source} is followed beyond {duration(scaled.max(), self.model_unit)}"
            fault += " from entry" * self.from_entry
            raise InputError(f"--at {at:g}: {fault}. Choose an earlier time. {self._advice(at)}")
        if np.isfinite(first) and first > at * (1 + SAME_TIME):
            fault = f"nobody in {self.source} has the event before {duration(first, self.model_unit)}"
            raise InputError(f"--at {at:g}: {fault}. Choose a later time. {self._advice(at)}")
        return replace(read, time=scaled), remarks

    def check_size(self, model: FittedModel, outcomes: Outcomes, risk: Array, at: float) -> None:
        """Ask about units that nobody stated, if the times are of another size than the model's.

        A longer study is no reason to ask, so the events must also come several times too late or too early.
        """
        if self.model_stated and self.file_stated:
            return
        try:
            observed = FollowUp(outcomes, at).risk().value
        except UndefinedError:
            return
        expected, last = float(risk.mean()), float(outcomes.time.max())
        reach = model.risk_times[-1] if model.risk_times else model.follow_up_ or at
        too_long = last > _OTHER_SIZE * reach and expected > _OTHER_RISK * observed
        too_short = reach > _OTHER_SIZE * last and observed > _OTHER_RISK * expected
        if not (too_long or too_short) or max(observed, expected) * len(risk) < _FEWEST_EVENTS:
            return
        seen = (
            f"{self._reaches(last)}, where the model's times reach {reach:g}. By "
            f"{duration(at, self.model_unit)} the model expects the event in {expected:.1%} of the patients, "
            f"and {observed:.1%} have it. The two may count time in different units, or the event may be "
            "coded the other way round (see --event-value)."
        )
        own = days_in(self.model_unit)
        if own and self.model_stated:
            others = [unit for unit in _UNITS if _days(unit) != own and (_days(unit) < own) == too_long]
            self._ask(seen, [*others, str(self.model_unit)])
        self._ask(seen, [self.file_unit or "UNIT"])

    def _reaches(self, last: float) -> str:
        return f"{self.times[0].upper()}{self.times[1:]} reaches {last:,.6g}"

    def _ask(self, seen: str, units: list[str]) -> None:
        choices: dict[str, Answer]
        if self.model_stated:
            seen += f" The model's times, and so --at, are in {self.model_unit}."
            choices = {f"the file's times are in {unit}": {"time_unit": unit} for unit in units}
        else:
            both = {"time_unit": units[0], "model_time_unit": "UNIT"}
            choices = {"you name both units, such as days, months or years": both}
        raise DoubtError(self.source, [FileQuestion(None, seen, choices, ranked=False)])

    def _advice(self, at: float) -> str:
        if not self.model_stated:
            return "If the model and the file count time differently, give --model-time-unit and --time-unit."
        rule = f"--at is in the model's unit, {self.model_unit}"
        if not self.file_stated:
            return f"{rule}. If the file's times are in another, give --time-unit."
        factor = unit_factor(self.file_unit, self.model_unit)
        return f"{rule}{f': {duration(at, self.file_unit)} is --at {at * factor:.6g}' * (factor != 1)}."


def model_unit(model: FittedModel, given: str | None) -> str | None:
    """The model's own unit of time, or else the one that is `given` for it."""
    own, given = (None if word is None else as_unit(word) for word in (model.time_unit_, given))
    if own and given and own.lower() != given.lower():
        raise InputError(
            f"--model-time-unit {given}: the model says that its times are in {own}. Leave it out."
        )
    return own or given


def check_horizon(model: FittedModel, at: float, unit: str | None, file_unit: str | None) -> None:
    """Refuse a time at which the model has no risk. `file_unit` only helps to say what was meant."""
    if not isinstance(at, Real):
        raise InputError(f"--at must be one number, in the model's unit of time, not {at!r}.")
    if not 0 < at < np.inf:
        raise InputError(f"--at must be a time above 0, not {at:g}.")
    meant = at * unit_factor(file_unit, unit)
    if (times := model.risk_times) is not None:
        if not times:
            raise InputError(
                "The equation has no baseline_survival, so it gives no risks to compare with the outcomes. "
                "Add its published value, as in baseline_survival: {5: 0.80}. For the score, use predict."
            )
        if np.isclose(at, times, rtol=SAME_TIME, atol=0).any():
            return
        fault = f"the equation gives a risk only at {', '.join(duration(t, unit) for t in times)}"
        meant = next((time for time in times if np.isclose(meant, time, rtol=0.02)), at)
    elif model.follow_up_ is not None and at > model.follow_up_:
        fault = f"the model's training rows were not followed beyond {duration(model.follow_up_, unit)}"
        meant = meant if meant <= model.follow_up_ else at
    else:
        return
    if entry := AssessmentRecord.of(model).outcome.get("entry"):
        fault += f' from their entry ("{entry}")'
    hint = f": for {duration(at, file_unit and as_unit(file_unit))}, give --at {meant:.4g}" * (meant != at)
    raise InputError(f"--at {at:g}: {fault}. --at is in the model's unit, whatever the file's is{hint}.")


def _days(unit: str) -> float:
    return days_in(unit) or np.nan


def unit_factor(source: str | None, target: str | None) -> float:
    """What turns times in one unit into the other. It is 1 unless both have a length."""
    old, new = days_in(source), days_in(target)
    return old / new if old and new else 1.0
