"""Critical-difference diagrams: methods by mean rank, with bars joining those that no test tells apart."""

import math
from dataclasses import dataclass
from itertools import combinations

from matplotlib.axes import Axes

from robustsurv.benchmark.summary.headline import fault_means
from robustsurv.benchmark.summary.ranks import ScoreBlock, complete_block
from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.benchmark.summary.significance import LEVEL, combined, friedman, holm, over_seeds
from robustsurv.benchmark.summary.standings import has_fault_board, leading_setting
from robustsurv.pages.palette import INK, MUTED
from robustsurv.pages.sheet import Drawing, Sheet, leave_blank, printable
from robustsurv.report.run import ReportedRun
from robustsurv.report.wording import file_stem, setting_stem, setting_title

_ROW = 14  # points between two names
_BAR = 5.5  # and between two bars


@dataclass(frozen=True)
class Ranking:
    """Mean ranks from best to worst, the pairs that differ at the 5% level, and the test that says so."""

    ranks: dict[str, float]
    different: set[frozenset[str]]
    test: str

    def alike(self, method: str) -> list[str]:
        return [other for other in self.ranks if other != method and {method, other} not in self.different]

    def groups(self) -> list[list[str]]:
        """The longest runs of neighbours in which no two differ."""
        names = list(self.ranks)
        groups, end = [], 0
        for start in range(len(names)):
            stop = start + 1
            while stop < len(names) and set(names[start:stop]) <= set(self.alike(names[stop])):
                stop += 1
            if stop > max(end, start + 1):
                groups.append(names[start:stop])
                end = stop
        return groups


def rank_and_test(run: ReportedRun, setting: Setting, metric: str) -> Ranking:
    """Across datasets by Friedman and Nemenyi; where there are too few for that, across seeds."""
    block = complete_block(run, setting, metric)
    ranks = dict(sorted(block.mean_ranks.items(), key=lambda item: item[1]))
    pairs = list(combinations(ranks, 2))
    test = friedman([block]).iloc[0]
    if math.isfinite(test["p_value"]):
        critical = test["critical_difference"]
        differ = [test["p_value"] < LEVEL and ranks[b] - ranks[a] > critical for a, b in pairs]
        name = f"Friedman p = {test['p_value']:.2g}, critical difference {critical:.2f}"
    elif len(run.seeds) > 1:
        differ = list(holm([_paired_p_value(run, block, *pair) for pair in pairs]) < LEVEL)
        name = "Corrected paired t-tests over seeds, Holm-adjusted"
    else:
        differ, name = [False] * len(pairs), "Too few datasets and seeds for a test"
    return Ranking(ranks, {frozenset(p) for p, found in zip(pairs, differ, strict=True) if found}, name)


def diagrams(run: ReportedRun, metric: str) -> Drawing:
    """A tile for each board's order, for the clean scores, and for each attack at the headline eps."""
    faults = fault_means(run) if has_fault_board(run, metric) else []
    settings = dict.fromkeys([leading_setting(run, metric), *faults, *run.settings])
    rankings = {setting: rank_and_test(run, setting, metric) for setting in settings}
    bars = max(len(ranking.groups()) for ranking in rankings.values())
    depth = 12 + _BAR * bars + _ROW * math.ceil(len(run.methods) / 2)
    sheet = Sheet(f"{run.label(metric)}: mean ranks", len(rankings), 2, (400, depth + 58))
    for setting, ranking in rankings.items():
        title = setting_title(run, setting)
        axes = sheet.panel("", (130, 48, 130, 10), f"Mean ranks, {title}: {', '.join(ranking.ranks)}")
        for text, rise, style in (
            (title, 35, {"weight": "bold", "size": 10}),
            (ranking.test, 22, {"color": MUTED}),
        ):
            axes.annotate(text, (0.5, 1), (0, rise), "axes fraction", "offset points", ha="center", **style)
        if ranking.ranks:
            _diagram(axes, run, ranking, depth, 16 + _BAR * bars)
        else:
            leave_blank(axes, "No score")
    alone = dict(enumerate(map(setting_stem, rankings)))
    return sheet.finish(f"critical_difference_{file_stem(metric)}.svg", alone)


def _paired_p_value(run: ReportedRun, block: ScoreBlock, first: str, second: str) -> float:
    """A likelihood is compared by ratios, so that a huge or infinite one still differs from a small one."""
    scores = scale_of(block.metric).sized_to(block.values).compressed(block.values)
    gaps = scores[:, block.methods.index(first)] - scores[:, block.methods.index(second)]
    return combined(list(map(over_seeds, gaps, map(run.overlap, block.datasets)))).p_value


def _diagram(axes: Axes, run: ReportedRun, ranking: Ranking, depth: float, first_row: float) -> None:
    count = len(ranking.ranks)
    last = max(count, 2)
    axes.set(xlim=(1, last), ylim=(depth, 0), yticks=[], xticks=range(1, last + 1, math.ceil(last / 8)))
    axes.tick_params(top=True, labeltop=True, labelbottom=False, color=MUTED, length=3)
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    for place, (method, rank) in enumerate(ranking.ranks.items()):
        left, look = place < count / 2, run.looks[method]
        height = first_row + _ROW * (place if left else count - 1 - place)
        edge = 1 - 0.03 * last if left else 1.03 * last
        axes.plot([rank, rank, edge], [0, height, height], color=look.colour, lw=1.2, clip_on=False)
        axes.plot(rank, 0, color=look.colour, marker=look.marker, ms=5.5, clip_on=False, zorder=3)
        name = printable(method, 19)
        text, shift, side = (f"{name} {rank:.1f}", -3, "right") if left else (f"{rank:.1f} {name}", 3, "left")
        axes.annotate(
            text,
            (edge, height),
            (shift, 0),
            textcoords="offset points",
            va="center",
            ha=side,
            annotation_clip=False,
        )
    for index, group in enumerate(ranking.groups()):
        ends = ranking.ranks[group[0]], ranking.ranks[group[-1]]
        axes.plot(ends, [8 + _BAR * index] * 2, color=INK, lw=2.8, solid_capstyle="round", clip_on=False)
