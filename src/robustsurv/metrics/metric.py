"""A score that attacks can aim at and results can rank by, and what attacks and faults share with it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from robustsurv.entries import look_up
from robustsurv.errors import InputError, RobustSurvError, UndefinedError, UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array
from robustsurv.registry import METRICS
from robustsurv.signatures import Keywords, description_of, is_built_in, name_of

# What each of a metric's functions is given before the scoring.
_READS = {"score": "forecast", "worst_case": "band", "row_losses": "forecast"}
# A score and its rows' parts may have been added up in float32.
_SUM_ROUNDING = 1e-5


class NamedFunction:
    """The name, description and options of a `Metric`, an `Attack` or a `Fault`, with their checks."""

    name: str
    description: str
    options: Mapping[str, Any]
    # What messages call it, the field that holds its function, and what that is given before the options.
    _kind: ClassVar[str]
    _field: ClassVar[str]
    _given: ClassVar[tuple[str, str]]

    def __post_init__(self) -> None:
        function = getattr(self, self._field)
        _check_text(self._kind, name=self.name, description=self.description)
        object.__setattr__(self, "name", self.name or name_of(function))
        object.__setattr__(self, "description", self.description or description_of(function))
        object.__setattr__(self, "options", _as_options(self.title, self.options))
        self._keywords.check_known(self.options)

    @property
    def title(self) -> str:
        """How a message starts."""
        return f'{self._kind} "{self.name}"'

    @cached_property
    def _keywords(self) -> Keywords:
        return Keywords.checked(self.title, getattr(self, self._field), self._given)

    def _ready(self: Any, options: Mapping[str, Any] | None, name: str | None, **changes: Any) -> Any:
        """A copy with these `options` over its own. Together they must hold all that have no default."""
        options = {**self.options, **_as_options(self.title, options)}
        ready = replace(self, options=options, name=name or self.name, **changes)
        if missing := [each for each in ready._keywords.required if each not in options]:
            listed = ", ".join(f'"{each}": ...' for each in missing)
            raise InputError(
                f'{ready.title} needs the option "{missing[0]}", since it is called as '
                f"({', '.join([*ready._keywords.leading, '**options'])}). "
                f"Give options={{{listed}}}, or a default in the function."
            )
        return ready


@dataclass(frozen=True, eq=False)
class Metric(NamedFunction):
    """A score of a forecast. It works wherever a metric's name does.

    The functions of `robustsurv.metrics` take ``scoring.test`` as `y` and ``scoring.train`` as `y_train`. A
    score of NaN gives a note, and a result that is not one number raises `InputError`. Two metrics with one
    name are refused.

    Without `row_losses`, ``strongest`` tries only a few sets of inputs, and can stay far from the worst case.
    In the benchmark, a ranked metric's certified score at each eps is the best `worst_case` at that eps or a
    larger one.

    Args:
        score: ``score(forecast, scoring, **options)`` gives one number. `forecast` has `risk` and
            ``survival(times)``. `scoring` has the outcomes `train` and `test`, each with `time` and `event`.
            Where there is no value, raise `UndefinedError`; its message becomes the result row's note.
        higher_is_better: True or False; or None for a score that describes a model and does not rank it.
        label: What tables and figures call it. By default its name.
        worst_case: ``worst_case(band, scoring, **options)`` gives a score that no forecast between `band.low`
            and `band.high` is worse than. The attack `certified` needs it.
        row_losses: ``row_losses(forecast, scoring, **options)`` gives each row's part of the score, shape
            (rows,). The parts add up to the score, and each depends on its own row's forecast alone. With it,
            `strongest` picks the worst input for each row.
        options: Values for the keyword parameters of `score`. The other two functions get the same ones,
            defaults included.
        name: What result rows call it. By default the name of `score`.
        description: By default the first paragraph of the docstring of `score`.

    Example:
        >>> import numpy as np
        >>> from robustsurv import Metric, Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> def parts(forecast, scoring, time=1.0):
        ...     test, survival = scoring.test, forecast.survival([time])[:, 0]
        ...     dead, alive = test.event & (test.time <= time), test.time > time
        ...     return (dead * survival**2 + alive * (1 - survival) ** 2) / len(test)
        >>> def error(forecast, scoring, time=1.0):
        ...     return parts(forecast, scoring, time).sum()
        >>> def farther_end(band, scoring, time):
        ...     return np.maximum(parts(band.low, scoring, time), parts(band.high, scoring, time)).sum()
        >>> metric = Metric(error, higher_is_better=False, row_losses=parts, worst_case=farther_end)
        >>> cohort = simulate(200)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> scores = model.evaluate(
        ...     cohort.X, cohort.y, Threat(eps=0.1), attacks=["certified"], metrics=[metric]
        ... )
        >>> clean, certified = scores["value"]
        >>> clean < certified
        True
    """

    score: Callable[..., float]
    _: KW_ONLY
    higher_is_better: bool | None
    label: str = ""
    worst_case: Callable[..., float] | None = None
    row_losses: Callable[..., Array] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    description: str = ""

    _kind, _field, _given = "Metric", "score", ("forecast", "scoring")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_text("Metric", label=self.label)
        object.__setattr__(self, "label", self.label or self.name)
        if self._keywords.leading[:1] in (("y",), ("y_train",), ("y_true",)):
            raise InputError(
                f"{self.title} takes outcomes first, but a score is called as (forecast, scoring). Call it "
                "from a function of those two, with scoring.test as y and forecast.risk as the risk."
            )
        if not isinstance(self.higher_is_better, bool | None):
            raise InputError(
                f"{self.title}: higher_is_better must be True, False, or None for a score that is not "
                f"ranked; not {self.higher_is_better!r}."
            )
        if self.row_losses is not None and self.higher_is_better is None:
            raise InputError(f"{self.title}: row_losses needs a direction. Set higher_is_better.")
        for role in ("worst_case", "row_losses"):
            if getattr(self, role) is not None:
                self._check_companion(role)

    @property
    def built_in(self) -> bool:
        return all(is_built_in(each) for each in (self.score, self.worst_case, self.row_losses) if each)

    def __call__(self, forecast: Forecast, scoring: Scoring) -> float:
        """The score with this metric's options. NaN raises `UndefinedError`."""
        return float(self._run("score", _own_copy(forecast), scoring))

    def certify(self, band: Band, scoring: Scoring) -> float:
        """`worst_case` with this metric's options. Without one, it raises `UnsupportedError`.

        Args:
            band: A `Band` of forecasts.
            scoring: The `Scoring` of the same rows.

        Returns:
            A score that no forecast inside the band is worse than.

        Example:
            >>> from robustsurv import Metric
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.forecast import Band
            >>> from robustsurv.metrics.scoring import Scoring
            >>> from robustsurv.models import Cox
            >>> def highest(forecast, scoring):
            ...     return forecast.risk.max()
            >>> metric = Metric(highest, higher_is_better=False, worst_case=lambda b, s: highest(b.high, s))
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> forecast = model.forecast(cohort.X)
            >>> worst = metric.certify(Band(forecast, forecast), Scoring(cohort.y, cohort.y))
            >>> print(worst == forecast.risk.max())
            True
        """
        if self.worst_case is None:
            advice = "" if self.built_in else " Give its Metric a worst_case."
            raise UnsupportedError(f"{self.label} has no certificate.{advice}")
        band = replace(band, low=_own_copy(band.low), high=_own_copy(band.high))
        return float(self._run("worst_case", band, scoring))

    def by_row(self, forecast: Forecast, scoring: Scoring) -> Array:
        """`row_losses` with this metric's options."""
        return self._run("row_losses", _own_copy(forecast), scoring)

    def check_parts(self, forecast: Forecast, scoring: Scoring) -> None:
        """Refuse `row_losses` that do not add up to the score: attacked scores would be on another scale."""
        parts, whole = self.by_row(forecast, scoring), self(forecast, scoring)
        slack = _SUM_ROUNDING * np.abs(parts[np.isfinite(parts)]).sum()
        if not np.isclose(parts.sum(), whole, rtol=0, atol=slack):
            raise InputError(
                f"{self.title}: its row_losses add up to {parts.sum():g}, but its score is {whole:g}. "
                "They must be equal. If the score is a mean, divide each row's loss by the number of rows."
            )

    def _check_companion(self, role: str) -> None:
        # One that missed an option would certify, or aim at, another metric than the one that is scored.
        owner, wanted = f"{self.title}: {role}", [*self._keywords.names, *self.options]
        own = Keywords.checked(owner, getattr(self, role), (_READS[role], "scoring"))
        extra = set(own.names) - {*wanted, *own.defaults}
        if extra or not (own.open or set(wanted) <= set(own.names)):
            listed = ", ".join([_READS[role], "scoring", *dict.fromkeys(wanted)])
            raise InputError(f"{owner} gets the same options as the score. Write it as {role}({listed}).")

    def _run(self, role: str, read: Forecast | Band, scoring: Scoring) -> Array:
        with noting(f"{self.title} was called as {role}({_READS[role]}, scoring, **options)."):
            given = getattr(self, role)(read, scoring, **{**self._keywords.defaults, **self.options})
        shape = (len(scoring.test),) if role == "row_losses" else ()
        values = _numbers(given)
        if values is None or values.size != math.prod(shape):
            found = f"the shape {values.shape}" if values is not None else f"{given!r:.80}"
            wanted = f"one number per row, shape {shape}" if shape else "one number"
            raise InputError(f"{self.title}: {role} gave {found}. It must return {wanted}.")
        if np.isnan(values).any():
            raise UndefinedError(f"{self.label} has no value on these rows: its {role} gave NaN.")
        return values.reshape(shape)


def as_metric(source: object, options: Mapping[str, Any] | None = None, name: str | None = None) -> Metric:
    """A metric that is ready to run.

    Args:
        source: A built-in metric's name, or a `Metric`.
        options: Added to its own options, and overriding them.
        name: Replaces its name.

    Raises:
        InputError: `source` is no metric, or an option is unknown or missing.
    """
    if isinstance(source, str):
        entry = look_up("metric", source, METRICS)
        others = {role: entry.load(role) for role in ("worst_case", "row_losses") if entry.offers(role)}
        source = Metric(
            entry.load(), higher_is_better=entry.higher_is_better, label=entry.label, name=source, **others
        )
    if not isinstance(source, Metric):
        raise InputError(_no_metric(source))
    return source._ready(options, name, label="" if source.label == source.name else source.label)


def as_metrics(sources: object) -> list[Metric]:
    """`as_metric` of one or of several, whose names must differ."""
    metrics = [as_metric(source) for source in one_or_several(sources)]
    refuse_repeats("metric", [metric.name for metric in metrics])
    return metrics


def _no_metric(source: object) -> str:
    if callable(source) and not isinstance(source, type):
        name = name_of(source)
        return (
            f'The metric "{name}" is a bare function, which does not say whether higher is better. Write '
            f"robustsurv.Metric({name}, higher_is_better=True), or False, around {name}(forecast, scoring)."
        )
    return (
        f'A metric is a name such as "concordance", or robustsurv.Metric(score, higher_is_better=...); '
        f"not this {type(source).__name__}."
    )


def _own_copy(forecast: Forecast) -> Forecast:
    """Metrics share a forecast, so one that sorts its risks in place must not reach the next."""
    return replace(forecast, risk=np.array(forecast.risk))


def _numbers(given: Any) -> Array | None:
    try:
        values = np.asarray(given.detach() if hasattr(given, "detach") else given)
    except (TypeError, ValueError):
        return None
    return values.astype(float) if values.dtype.kind in "iuf" else None


def _as_options(owner: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, so that a later change to the caller's mapping changes nothing."""
    if options is not None and not isinstance(options, Mapping):
        raise InputError(f"{owner}: options must map names to values, not {options!r}.")
    return dict(options or {})


def one_or_several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _check_text(owner: str, **texts: object) -> None:
    for name, text in texts.items():
        if not isinstance(text, str):
            raise InputError(f"{owner}: {name} must be text, not {text!r}.")


def refuse_repeats(kind: str, names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f'Two {kind}s are named "{name}", so their results could not be told apart. '
                f"Leave one out, or rename it with {kind.capitalize()}(..., name=...)."
            )


@contextmanager
def noting(place: str) -> Iterator[None]:
    """Let an error keep its type and traceback, and add where it came from."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not isinstance(error, RobustSurvError):
            error.add_note(place)
        raise
