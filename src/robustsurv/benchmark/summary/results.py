"""The scores of one run, with the record of what produced them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from robustsurv.benchmark.specs.faults import metrics_of_faults, multiple_of
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.errors import InputError
from robustsurv.methods.definition import Named
from robustsurv.wording import listed, significant

FORMAT_VERSION = 1
KEYS = ["dataset", "method", "seed", "attack", "eps", "metric"]
COLUMNS = [*KEYS, "value", "note"]
CLEAN = "clean"
# These two bracket the true worst case, so they come before the attacks that do not.
_BRACKET = ("strongest", "certified")
_TYPICAL = "random"
# No attack's own name has a space.
_AVERAGE = " average"
ALL_FAULTS = "all faults"
_METADATA_KEY = b"robustsurv"
# The note that a sweep writes for them, in this release and in earlier ones.
_INAPPLICABLE = r" needs (.+), which this model does not have\.$"
_NAMED = 4


class Setting(NamedTuple):
    """An attack at one eps. All attacks agree at eps 0, which ``Setting("clean", 0)`` stands for.

    ``Setting("certified average", 0.5)`` is that attack's score averaged over the run's eps, up to 0.5.

    A fault stands in the place of an attack, with its size as the eps. ``Setting("all faults", 1)`` is the
    mean over the run's faults, each at that multiple of its size.
    """

    attack: str
    eps: float

    @classmethod
    def average(cls, attack: str, end: float) -> Self:
        return cls(attack + _AVERAGE, end)

    @property
    def averaged(self) -> str | None:
        """The attack, if this is an average."""
        return self.attack.removesuffix(_AVERAGE) if self.attack.endswith(_AVERAGE) else None

    def __str__(self) -> str:
        if self.attack == ALL_FAULTS:
            return ALL_FAULTS if self.eps == 1 else f"{ALL_FAULTS} times {eps_text(self.eps)}"
        return self.attack if self.attack == CLEAN or self.averaged else f"{self.attack} {eps_text(self.eps)}"


def eps_text(eps: float) -> str:
    """The shortest text that reads back as the same number."""
    return np.format_float_positional(eps, trim="-")


@dataclass(frozen=True, eq=False)
class Results:
    """`scores` is metrics.parquet and `provenance` is provenance.json.

    **Intervals.** A mean over seeds has a 95% t interval, which is shown from three seeds on. The seeds'
    splits overlap, so a dataset's mean over ``J`` seeds gets Nadeau and Bengio's variance: the seeds'
    variance times ``1 / J + test rows / training rows``.

    **Gaps.** In leaderboard.csv, ``wins``, ``ties``, ``losses`` and ``mean_gap`` are against the ``leader``.
    The gap has a 95% t interval over datasets, from ``gap_low`` to ``gap_high``, and Wilcoxon's ``p_value``.
    On one dataset, seeds take the datasets' place, as ``paired_by`` says. ``best_on`` counts the datasets on
    which no method is better. A fault's name is the ``attack`` and its size the ``eps``, and the mean over
    faults is ``all faults``.

    **The certified average** follows the trapezoid rule. If categories may change, the score jumps just after
    eps 0, so the next eps stands for that whole step. Methods without a certificate come last, in order of
    ``strongest``. If none has one, an attack's average sorts them.

    **Ranks** are taken on each dataset's mean over seeds, with 1 the best, and then averaged. Ties share
    their mean rank, and an infinite loss ranks last. A ranking leaves out a method that is complete on no
    dataset, and then any dataset that another method lacks. metrics.json counts the cells without a score as
    ``missing_scores`` or ``inapplicable_scores``.

    **Tests** take the dataset as their unit, and need three datasets. Friedman's test asks whether any
    methods differ. Nemenyi's critical difference and Wilcoxon's signed-rank test compare pairs. With fewer
    than three datasets or methods, the report's diagrams use a corrected t test over seeds.

    **Tables of your own** come from the functions in ``robustsurv.benchmark.summary``, which take this
    object. ``ranks.mean_ranks`` gives the ranks, and ``leaderboard.leaderboard`` the means and intervals at
    one ``Setting(attack, eps)``. ``significance.compare`` gives one method's wins and gaps against another.
    ``layouts.rank_table`` and ``layouts.score_table`` give tables with ``.markdown()`` and ``.latex()``.

    Results that rest on headline.csv are `partial`. Their `eps`, `faults` and `fault_multiples` are those
    whose scores are at hand, and the averages over all of the `listed_eps` are rows of `scores`.
    """

    scores: pd.DataFrame
    provenance: Mapping[str, Any]

    @classmethod
    def read(cls, source: Path | BinaryIO) -> Self:
        """From a metrics.parquet, which holds its own provenance."""
        table = pq.ParquetFile(source).read()
        place = str(source) if isinstance(source, Path) else "metrics.parquet"
        provenance = json.loads((table.schema.metadata or {}).get(_METADATA_KEY, b"{}"))
        check_format(provenance, place)
        return cls(table.to_pandas(), provenance)

    def write(self, path: Path) -> None:
        table = pa.Table.from_pandas(self.scores, preserve_index=False)
        metadata = {_METADATA_KEY: json.dumps(self.provenance)}
        pq.write_table(table.replace_schema_metadata(metadata), path, compression="zstd")

    def only(self, datasets: list[str]) -> Self:
        """As if the run had held these datasets alone."""
        provenance = {**self.provenance, "parameters": {**self.parameters, "datasets": datasets}}
        return type(self)(self.scores[self.scores["dataset"].isin(datasets)], provenance)

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.provenance["parameters"]

    @property
    def partial(self) -> bool:
        return "at_hand" in self.provenance

    @property
    def _at_hand(self) -> Mapping[str, Any]:
        return {**self.parameters, **self.provenance.get("at_hand", {})}

    @property
    def datasets(self) -> list[str]:
        return list(self.parameters["datasets"])

    def competes(self, dataset: str) -> bool:
        """Whether another cause competes with the dataset's event, so that its incidence was scored."""
        return "competing_events" in self.provenance.get("datasets", {}).get(dataset, {})

    @property
    def methods(self) -> list[str]:
        return list(self.parameters["methods"])

    @property
    def borrowed_methods(self) -> list[str]:
        """Those whose scores this run did not measure, but took from the run that ``--against`` names."""
        borrowed = self.provenance.get("borrowed", {}).get("methods", ())
        return [name for name in self.methods if name in borrowed]

    @property
    def measured(self) -> list[str]:
        """The other methods, which this run trained."""
        return [name for name in self.methods if name not in self.borrowed_methods]

    @property
    def borrowed_from(self) -> str | None:
        """In words that can follow "from", such as "the published scores of robustsurv 0.3.0"."""
        return self.provenance.get("borrowed", {}).get("source")

    @property
    def seeds(self) -> list[int]:
        return list(range(self.parameters["seeds"]))

    @property
    def eps(self) -> list[float]:
        return [float(eps) for eps in self._at_hand["eps"]]

    @property
    def listed_eps(self) -> list[float]:
        """All that the run scored."""
        return [float(eps) for eps in self.parameters["eps"]]

    @property
    def stored_averages(self) -> list[Setting]:
        return [Setting(*each) for each in self._at_hand.get("averages", ())]

    def has_average(self, average: Setting) -> bool:
        return average in self.stored_averages or self.eps == self.listed_eps

    @property
    def attacks(self) -> list[str]:
        """With `strongest` and `certified` first."""
        given = self.parameters["attacks"]
        return [name for name in _BRACKET if name in given] + [name for name in given if name not in _BRACKET]

    @property
    def typical_attack(self) -> str | None:
        """`random`, if the run has it. It looks for no worst case."""
        own = self.provenance.get("plugins", {}).get("attacks", ())
        return _TYPICAL if _TYPICAL in self.attacks and _TYPICAL not in own else None

    @property
    def worst_case_attacks(self) -> list[str]:
        return [name for name in self.attacks if name != self.typical_attack]

    @property
    def headline_attacks(self) -> list[str]:
        """`strongest` and `certified`, or in a run that has neither, every attack but `random`."""
        return [name for name in self.attacks if name in _BRACKET] or self.worst_case_attacks

    @property
    def metrics(self) -> list[str]:
        return list(self.parameters["metrics"])

    @property
    def faults(self) -> list[str]:
        """Empty for a run without a board of faulty records."""
        return list(self._at_hand.get("faults", ()))

    @property
    def fault_multiples(self) -> list[float]:
        """Rising, with 1 among them."""
        return [float(multiple) for multiple in self._at_hand.get("fault_multiples", [1])]

    @property
    def fault_metrics(self) -> list[str]:
        return metrics_of_faults(self.metrics) if self.faults else []

    def fault_setting(self, fault: str, multiple: float = 1) -> Setting:
        return Setting(fault, multiple_of(self.provenance["faults"][fault]["size"], multiple))

    @property
    def fault_settings(self) -> list[Setting]:
        """Each fault at each of its sizes."""
        return [self.fault_setting(*each) for each in product(self.faults, self.fault_multiples)]

    def named(self, kind: str, name: str) -> Named:
        """An attack, a fault or a metric, with its code and its options."""
        own = self.parameters.get(f"per_{kind}", {}).get(name, {})
        return Named(name=name, source=own.get(kind) or name, options=own.get("options", {}))

    def fault_label(self, fault: str) -> str:
        return self.provenance["faults"][fault]["label"]

    @property
    def ranked_metrics(self) -> list[str]:
        return [name for name in self.metrics if self.higher_is_better(name) is not None]

    def label(self, metric: str) -> str:
        """The name of what `comparable` gives."""
        return self.stored_label(metric) + (" per row" if scale_of(metric).summed else "")

    def stored_label(self, metric: str) -> str:
        return self.provenance["metrics"][metric]["label"]

    def higher_is_better(self, metric: str) -> bool | None:
        return self.provenance["metrics"][metric]["higher_is_better"]

    def threat(self, dataset: str) -> dict[str, Any]:
        return self.parameters["threat"] | self.parameters["per_dataset"].get(dataset, {}).get("threat", {})

    def overlap(self, dataset: str) -> float:
        """Scored rows per training row, for Nadeau and Bengio's correction; 0 if all seeds share a split."""
        data = self._data(dataset)
        if data["split"] == "published":
            return 0.0
        training, validation, test = data["shares"]
        return (test if self.parameters["scoring"]["rows"] == "test" else validation) / training

    def values(self, setting: Setting, metric: str) -> NDArray[np.float64]:
        """An array of shape (datasets, methods, seeds), with NaN where a score is missing."""
        if not (setting.averaged or setting.attack == ALL_FAULTS) or setting in self.stored_averages:
            return self._grids[0][self._position(setting, metric)]
        parts, shares = zip(*self._parts(setting), strict=True)
        curve = np.array([self.values(part, metric) for part in parts])
        if parts[0].eps == 0:
            # Categories change at any eps above 0. The curve jumps there, so the clean score has no width.
            jumps = [bool(self.threat(dataset)["category_changes"]) for dataset in self.datasets]
            curve[0, jumps] = curve[1, jumps]
        with np.errstate(invalid="ignore"):  # infinities of both signs have no average
            return np.sum([share * scores for share, scores in zip(shares, curve, strict=True)], axis=0)

    def comparable(self, setting: Setting, metric: str) -> NDArray[np.float64]:
        """As `values`, but a sum over rows is divided by their number, so that no table weighs more."""
        return self.per_row(self.values(setting, metric), metric)

    def per_row(self, values: NDArray[np.float64], metric: str) -> NDArray[np.float64]:
        return values / self.scored_rows[:, None] if scale_of(metric).summed else values

    @cached_property
    def scored_rows(self) -> NDArray[np.float64]:
        """Shape (datasets, seeds). Where a run did not record them, they follow from the split's shares."""
        recorded, rows = self.provenance.get("scored_rows", {}), []
        for dataset in self.datasets:
            expected = self._expected_rows(dataset)
            rows.append([recorded.get(dataset, {}).get(str(seed), expected) for seed in self.seeds])
        return np.array(rows, dtype=float)

    def notes(self, setting: Setting, metric: str) -> NDArray[np.object_]:
        """Why each of `values` is missing."""
        if not (setting.averaged or setting.attack == ALL_FAULTS):
            return self._grids[1][self._position(setting, metric)]
        notes = (self.notes(part, metric) for part, _ in self._parts(setting))
        return reduce(lambda first, later: np.where(first == "", later, first), notes)

    def _parts(self, average: Setting) -> list[tuple[Setting, float]]:
        if average.attack == ALL_FAULTS:
            return [(self.fault_setting(fault, average.eps), 1 / len(self.faults)) for fault in self.faults]
        if not self.has_average(average):
            raise InputError(f"{average}: headline.csv does not hold it. It needs the run's metrics.parquet.")
        if average in self.stored_averages:  # it lacks a value where one of these does
            return [(Setting(str(average.averaged), eps), np.nan) for eps in self.eps]
        if not self.eps[0] < average.eps <= self.eps[-1]:
            raise InputError(
                f"{average}: the run's eps go from {self.eps[0]:g} to {self.eps[-1]:g}, so no average "
                f"ends at {average.eps:g}. Give an eps above the first, and up to the last."
            )
        weights = average_weights(self.eps, average.eps)
        return [(Setting(str(average.averaged), eps), share) for eps, share in weights.items()]

    def _data(self, dataset: str) -> dict[str, Any]:
        return self.parameters["data"] | self.parameters["per_dataset"].get(dataset, {}).get("data", {})

    def _expected_rows(self, dataset: str) -> float:
        """Exact if all patients have equally many rows, and within a row of the published split."""
        notes = self.provenance["datasets"].get(dataset, {})
        patients = notes.get("patients")
        if not patients:  # its split failed, so it has no score to divide
            return 1
        parts = np.diff(np.round(np.cumsum(self._data(dataset)["shares"]) * patients))
        return parts[int(self.parameters["scoring"]["rows"] == "test")] * notes["rows"] / patients

    def _position(self, setting: Setting, metric: str) -> tuple[int, int]:
        attack = self.attacks[0] if setting.attack == CLEAN else setting.attack
        return self._settings.index((attack, setting.eps)), (self.fault_metrics or self.metrics).index(metric)

    @cached_property
    def _settings(self) -> list[tuple[str, float]]:
        return [*product(self.attacks, self.eps), *self.fault_settings, *self.stored_averages]

    @cached_property
    def _grids(self) -> tuple[NDArray[np.float64], NDArray[np.object_]]:
        axes: dict[str, list[Any]] = {
            "metric": self.fault_metrics or self.metrics,
            "dataset": self.datasets,
            "method": self.methods,
            "seed": self.seeds,
        }
        shape = [len(self._settings), *map(len, axes.values())]
        attacks, sizes = (list(dict.fromkeys(each)) for each in zip(*self._settings, strict=True))
        attack, size, *others = (
            pd.Index(names).get_indexer(self.scores[key])
            for key, names in ({"attack": attacks, "eps": sizes} | axes).items()
        )
        # The last row and column are for what the run does not list.
        settings = np.full((len(attacks) + 1, len(sizes) + 1), -1)
        for place, (name, eps) in enumerate(self._settings):
            settings[attacks.index(name), sizes.index(eps)] = place
        places = np.array([settings[attack, size], *others])
        known = (places >= 0).all(axis=0)
        values, notes = np.full(shape, np.nan), np.full(shape, "", dtype=object)
        values[*places[:, known]] = self.scores["value"].to_numpy()[known]
        notes[*places[:, known]] = self.scores["note"].to_numpy()[known]
        values.flags.writeable = notes.flags.writeable = False
        return values, notes


def check_format(provenance: Any, place: str) -> None:
    """Refuse what is not ours, or was written in a format that this version does not know."""
    version = provenance.get("format_version") if isinstance(provenance, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{place} has no format version, so `robustsurv benchmark` did not write it.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{place} is in result format {version}, and this robustsurv reads up to format "
            f"{FORMAT_VERSION}. Upgrade robustsurv to read it."
        )


def rounded(values: ArrayLike) -> NDArray[np.float64]:
    """To the six digits that headline.csv and the published scores keep."""
    values = np.asarray(values, dtype=float)
    return np.array([significant(value, 6) for value in values.flat]).reshape(values.shape)


def average_end(grid: Sequence[float], training_eps: float) -> float | None:
    """Where the average ends, or None if the rising `grid` leaves it no width. It starts at ``grid[0]``."""
    end = min(training_eps or next((eps for eps in grid if eps > 0), 0), grid[-1])
    return float(end) if end > grid[0] else None


def average_weights(grid: Sequence[float], end: float) -> dict[float, float]:
    """The share of each eps that has one. Between two of them, the curve is a straight line."""
    knots = [*(eps for eps in grid if eps < end), end]
    areas = [np.trapezoid(np.interp(knots, grid, alone), knots) for alone in np.eye(len(grid))]
    return {eps: float(area) / (end - grid[0]) for eps, area in zip(grid, areas, strict=True) if area > 0}


def average_caveats(grid: Sequence[float], training_eps: float) -> list[str]:
    """Each way in which the average is not simply that from 0 to the training eps."""
    end = average_end(grid, training_eps)
    if end is None:
        lack = f"The eps grid has no range below the training eps, {training_eps:g}, to average over."
        return [lack] if grid[-1] > 0 else []
    caveats = []
    if grid[0] > 0:
        caveats.append(f"The eps grid lacks 0, so the average starts at {grid[0]:g}.")
    if end < training_eps:
        caveats.append(f"The eps grid ends at {end:g}, short of the training eps, {training_eps:g}.")
    elif end > training_eps:
        caveats.append("The training eps is 0, so the average runs to the next eps of the grid.")
    elif end not in grid:
        *_, below, above = average_weights(grid, end)
        caveats.append(f"The score at eps {end:g} is interpolated between {below:g} and {above:g}.")
    return caveats


def lacking_ability(scores: pd.DataFrame) -> pd.Series:
    """For each score, what the attack needs and the model lacks, such as ``gradients``; or else NaN."""
    return scores["note"].astype(str).str.extract(_INAPPLICABLE, expand=False)


def missing_reasons(scores: pd.DataFrame) -> dict[str, dict[str, str]]:
    """For provenance.json, since headline.csv has no notes: by method and attack, the one that all share."""
    reasons: dict[str, dict[str, str]] = {}
    for (method, attack), notes in scores[scores["value"].isna()].groupby(["method", "attack"])["note"]:
        if notes.nunique() == 1:
            reasons.setdefault(method, {})[attack] = notes.iloc[0]
    return reasons


def missing_counts(results: Results) -> dict[str, int]:
    """For metrics.json. Together they count every score without a value."""
    inapplicable = lacking_ability(results.scores[results.scores["value"].isna()]).notna()
    return {"missing_scores": int((~inapplicable).sum()), "inapplicable_scores": int(inapplicable.sum())}


def missing_sentences(results: Results) -> list[str]:
    """How many scores are missing that should be there. Empty if none is."""
    empty = results.scores[results.scores["value"].isna()]
    missing = empty[lacking_ability(empty).isna()]
    if missing.empty:
        return []
    methods, attacks = (listed(missing[key].unique(), _NAMED) for key in ("method", "attack"))
    count = f"{len(missing)} of {len(results.scores)} scores are missing"
    return [f"{count}, of {methods} under {attacks}. metrics.parquet says why."]


def inapplicable_sentences(results: Results) -> list[str]:
    """One for each attack that some method cannot take."""
    empty = results.scores[results.scores["value"].isna()]
    return [
        f"The {attack} attack needs {ability}, so it does not apply to {listed(cells['method'].unique())}."
        for (attack, ability), cells in empty.groupby([empty["attack"], lacking_ability(empty)], sort=False)
    ]
