"""The keys under `per_method`, and `select`, which says how a grid's entry is chosen."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from robustsurv.benchmark.fields import Positive, Section, Size, distinct
from robustsurv.errors import InputError

CLEAN = "clean"
Grid = dict[str, list[Any]]


class Term(Section):
    """One score of the validation rows, and its weight in the choice."""

    attack: str = CLEAN
    eps: Size = 0
    metric: str
    weight: Positive = 1

    @property
    def label(self) -> str:
        """Its name among the tuning scores. At eps 0 every attack gives the clean score."""
        return f"{self.attack}_{self.metric}_{self.eps:g}" if self.eps else f"{CLEAN}_{self.metric}"

    def check_ranked(self, higher_is_better: bool | None, place: str) -> None:
        """Refuse it if its metric has no direction."""
        if higher_is_better is None:
            raise InputError(
                f'{place}: "{self.metric}" describes a model and does not rank it, so it cannot choose one. '
                "Select on a metric with a direction, such as concordance."
            )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.attack == CLEAN and self.eps:
            raise InputError(f"eps {self.eps:g} needs an attack, such as attack: certified.")
        if self.attack != CLEAN and "eps" not in self.model_fields_set:
            raise InputError(f'say at which eps "{self.attack}" is scored, such as eps: 0.5.')
        return self


def _as_terms(given: Any) -> Any:
    terms = given if isinstance(given, list) else [given]
    if not (terms and all(isinstance(term, dict | Term) for term in terms)):
        raise InputError(
            "give a term such as {attack: certified, eps: 0.5, metric: concordance}, or a list of terms; "
            f"not {given!r}."
        )
    return terms


def _each_once(terms: list[Term]) -> list[Term]:
    distinct([term.label for term in terms])
    return terms


Terms = Annotated[list[Term], BeforeValidator(_as_terms), AfterValidator(_each_once)]


def _check_grids(given: Any) -> Any:
    """In our own words, since pydantic would complain once for each form that a grid can take."""
    for grid in given if isinstance(given, list) else [given]:
        if not (isinstance(grid, dict) and all(isinstance(option, str) for option in grid)):
            raise InputError(
                f"give values by option, such as {{alpha: [0.1, 10]}}, or a list of those; not {grid!r}."
            )
        for option, values in grid.items():
            if not (isinstance(values, list | tuple) and values):
                example = "" if isinstance(values, list | tuple) else f", as in {option}: [{values}]"
                raise InputError(f'"{option}" needs a list of one or more values{example}.')
    return given


class MethodSettings(Section):
    """Changes a registered method, or (with `model`) defines a new one."""

    model: str | None = None
    defence: str | None = None
    options: dict[str, Any] = {}
    grid: Annotated[Grid | list[Grid], BeforeValidator(_check_grids)] = {}
    folds: Annotated[int, Field(ge=2)] = 3
    select: Terms | None = None

    @property
    def grids(self) -> list[Grid]:
        """Its entries are the combinations of each of these in turn. Empty if nothing is tuned."""
        return self.grid if isinstance(self.grid, list) else [self.grid] * bool(self.grid)

    @property
    def tried(self) -> Grid:
        """By each option that a grid names, the values that the parameters give it in any entry."""
        fixed = {"defence": self.defence} | self.options
        tried: Grid = {option: [] for grid in self.grids for option in grid}
        for option, values in tried.items():
            for grid in self.grids:
                given = grid.get(option, [fixed[option]] if option in fixed else [])
                values += [value for value in given if value not in values]
        return tried

    @property
    def defences(self) -> list[str]:
        """Every defence that it tries."""
        named = self.tried.get("defence", [self.options.get("defence", self.defence)])
        return [str(name) for name in named if name is not None]
