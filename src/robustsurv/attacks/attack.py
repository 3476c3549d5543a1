"""A way to move the test rows inside a threat, or to bound all such ways."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, get_args

from robustsurv.entries import Ability, AttackKind, look_up
from robustsurv.errors import InputError, unknown
from robustsurv.metrics.metric import Metric, NamedFunction, one_or_several, refuse_repeats
from robustsurv.registry import ATTACKS
from robustsurv.signatures import is_built_in, is_generator

# What result rows call the unattacked scores.
CLEAN = "clean"
_NEEDS = ("gradients", "bounds", "density")


@dataclass(frozen=True, eq=False)
class Attack(NamedFunction):
    """An attack. It works wherever an attack's name does, and so does its bare function.

    Args:
        run: ``run(trial, region, **options)`` gives the attacked rows, a tensor or an array of the shape
            (rows, encoded columns). `trial` is a `Trial`, and `region` a `RowRegion`.
        kind: ``"real"`` scores inputs inside the threat. Its rows are checked, and no certificate may be
            better than its scores. ``"certificate"`` bounds all such inputs. ``"other"`` promises neither.
        needs: Any of ``"gradients"``, ``"bounds"`` and ``"density"``. A model without them gets result rows
            with the reason, and `run` is not called.
        options: Values for the keyword parameters of `run`.
        name: What result rows call it. By default the name of `run`.
        description: By default the first paragraph of the docstring of `run`.

    Example:
        >>> from robustsurv import Attack, Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> def upwards(trial, region):
        ...     return region.high
        >>> cohort = simulate(200)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> attack = Attack(upwards, name="all too high")
        >>> scores = model.evaluate(cohort.X, cohort.y, Threat(eps=0.1), attacks=[attack], metrics=["ibs"])
        >>> scores["attack"].tolist()
        ['clean', 'all too high']
    """

    run: Callable[..., Any]
    _: KW_ONLY
    kind: AttackKind = "real"
    needs: Sequence[Ability] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    description: str = ""

    _kind, _field, _given = "Attack", "run", ("trial", "region")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "needs", tuple(one_or_several(self.needs)))
        if self.name == CLEAN:
            raise InputError(f"{self.title} has the name of the unattacked scores. Give it another.")
        if self.kind not in get_args(AttackKind):
            raise InputError(f"{self.title}: {unknown('kind', self.kind, get_args(AttackKind))}")
        for need in self.needs:
            if need not in _NEEDS:
                raise InputError(f"{self.title}: {unknown('need', need, _NEEDS)}")
        if self.kind == "certificate" and not self.takes_all_regions:
            raise InputError(
                f"{self.title} gives rows, and rows certify nothing. Write a generator (trial, regions) that "
                "yields lambda metric: metric.certify(band, trial.scoring) for each region's band."
            )

    @property
    def built_in(self) -> bool:
        return is_built_in(self.run)

    @property
    def takes_all_regions(self) -> bool:
        """A plain function can return an iterator too. Its second parameter is then called `regions`."""
        return is_generator(self.run) or self._keywords.leading[1:] == ("regions",)


def as_attack(source: object, options: Mapping[str, Any] | None = None, name: str | None = None) -> Attack:
    """An attack that is ready to run.

    Args:
        source: A built-in attack's name, an `Attack`, or the function of a real attack.
        options: Added to its own options, and overriding them.
        name: Replaces its name.

    Returns:
        An `Attack`.

    Raises:
        InputError: `source` is no attack, or an option is unknown or missing.

    Example:
        >>> from robustsurv.attacks.attack import as_attack
        >>> as_attack("fgsm").needs
        ('gradients',)
    """
    if isinstance(source, str):
        entry = look_up("attack", source, ATTACKS)
        source = Attack(entry.load(), kind=entry.kind, needs=entry.needs, name=source)
    elif callable(source) and not isinstance(source, Metric):
        source = Attack(source, name=name or "")
    if not isinstance(source, Attack):
        raise InputError(
            'An attack is a name such as "fgsm", a function (trial, region) that returns the attacked rows, '
            f"or robustsurv.Attack(function); not this {type(source).__name__}."
        )
    return source._ready(options, name)


def as_attacks(sources: object) -> list[Attack]:
    """`as_attack` of one or of several, whose names must differ."""
    attacks = [as_attack(source) for source in one_or_several(sources)]
    refuse_repeats("attack", [attack.name for attack in attacks])
    return attacks
