"""What a board's score costs: a point per method, and a line through those that none beats on both axes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from robustsurv.benchmark.summary.board_tables import fault_heading
from robustsurv.benchmark.summary.headline import headline_eps
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import CLEAN, Setting
from robustsurv.benchmark.summary.standings import Standings
from robustsurv.pages.labels import Label, label_points
from robustsurv.pages.palette import MUTED
from robustsurv.pages.sheet import Drawing, Sheet, printable
from robustsurv.registry import CHANGED_SIDE
from robustsurv.report.run import ReportedRun
from robustsurv.report.sweeps import ScoreAxis
from robustsurv.report.wording import file_stem, setting_stem, setting_title

_SIZE = (400, 330)
_FRONTIER = "#d9dde2"
# A tile has room for this many names. With more, it grows.
_NAMES = 20
# Room for names, as a share of the range along the x axis.
_SPARE = 0.3
# Among so many points, one is far out by Tukey's rule: this many interquartile ranges beyond a quartile.
_CROWD, _FAR_OUT = 8, 3


class FrontierView(NamedTuple):
    """The board's metric under `setting`, against its clean value or the share who change side."""

    setting: Setting
    by_changed_side: bool = False


class Frontier:
    """One board. Methods that ignore the inputs get no point, as it would squeeze the others together.

    Attributes:
        views: The points that can be drawn. The certified board has its average and the headline eps.
    """

    def __init__(self, run: ReportedRun, board: Standings) -> None:
        self.run, self.board, self.metric, leading = run, board, board.metric, board.leading
        at_headline = Setting(leading.averaged or leading.attack, headline_eps(run))
        views = [
            FrontierView(leading),
            FrontierView(leading, True) if board.of_faults else FrontierView(at_headline),
        ]
        points = {view: self._points(view) for view in views if leading.eps and 0 in run.eps}
        self.views = {view: own for view, own in points.items() if len(own)}

    @property
    def undrawn(self) -> list[str]:
        """The methods that some tile lacks."""
        return [m for m in self.run.methods if any(m not in points.index for points in self.views.values())]

    def unbeaten(self, view: FrontierView) -> pd.DataFrame:
        """The points that no other beats on both axes, from left to right. None of an unranked metric."""
        points, higher = self.views[view], self.run.higher_is_better(self.metric)
        if higher is None:
            return points[:0]
        sign = 1 if higher else -1
        gains = points.to_numpy() * (-1 if view.by_changed_side else sign, sign)
        beaten = ((gains[:, None] <= gains).all(axis=-1) & (gains[:, None] < gains).any(axis=-1)).any(axis=1)
        return points[~beaten].sort_values("x")

    def drawing(self) -> Drawing:
        run, label, of_faults = self.run, self.run.label(self.metric), self.board.of_faults
        growth = max(len(run.methods) / _NAMES, 1) ** 0.5
        size = round(_SIZE[0] * growth), round(_SIZE[1] * growth)
        sheet = Sheet(f"{label}: clean, and with errors", len(self.views), size=size)
        for view in self.views:
            title = fault_heading(self.board, view.setting) if of_faults else setting_title(run, view.setting)
            across = run.label(CHANGED_SIDE) if view.by_changed_side else f"{label}, clean"
            axes = sheet.panel(title, (52, 21, 18, 33), f"Every method: {across} against {title}")
            up = f"{label}, with faults" if of_faults else view.setting.attack
            axes.set(xlabel=printable(across, 60), ylabel=printable(up, 50))
            axes.yaxis.set_label_coords(-38 / (size[0] - 70), 0.5)
            self._draw(axes, view)
        stems = [CHANGED_SIDE if view.by_changed_side else setting_stem(view.setting) for view in self.views]
        name = f"{'faults' if of_faults else 'leaderboard'}_{file_stem(self.metric)}.svg"
        return sheet.finish(name, dict(enumerate(stems)))

    def _points(self, view: FrontierView) -> pd.DataFrame:
        """Both means are over the same datasets."""
        run, block = self.run, complete_block(self.run, view.setting, self.metric)
        if not block.datasets:
            return pd.DataFrame()
        cells = np.ix_([*map(run.datasets.index, block.datasets)], [*map(run.methods.index, block.methods)])
        across = (view.setting, CHANGED_SIDE) if view.by_changed_side else (Setting(CLEAN, 0.0), self.metric)
        means = {"x": run.comparable(*across)[cells].mean(axis=(0, 2)), "y": block.values.mean(axis=(0, 2))}
        points = pd.DataFrame(means, index=block.methods).drop(list(run.constants), errors="ignore")
        usual = means["y"] if view.by_changed_side else means["x"]
        for side, values in means.items():
            scale = ScoreAxis.of(values, usual)
            points = points[points[side].between(scale.low, scale.high)]
        if self.board.of_faults and len(points) >= _CROWD and block.higher_is_better is not None:
            # Faults move a score little, so one weak method would squeeze all others into a corner.
            losses = points["y"] * (-1 if block.higher_is_better else 1)
            low, high = losses.quantile([0.25, 0.75])
            points = points[losses <= high + _FAR_OUT * (high - low)]
        return points

    def _draw(self, axes: Axes, view: FrontierView) -> None:
        points = self.views[view]
        for side, values in points.items():
            ScoreAxis.of(values.to_numpy(), usual=values.to_numpy()).lay_out(axes, str(side))
        left, right = axes.get_xlim()
        if axes.get_xscale() == "linear":  # the best scores crowd together, at one end
            spare = _SPARE * (right - left)
            at_right = view.by_changed_side or self.run.higher_is_better(self.metric)
            axes.set_xlim((left, right + spare) if at_right else (left - spare, right))
        axes.grid()
        frontier = self.unbeaten(view).to_numpy()
        axes.plot(*frontier.T, "o-", color=_FRONTIER, lw=3, ms=13, zorder=1)
        lines, labels = [frontier] if len(frontier) > 1 else [], []
        (low, high), constant = axes.get_ylim(), self.run.constant
        if constant and low < (level := self.board.mean(view.setting, constant)) < high:
            axes.axhline(level, color=MUTED, lw=0.7, dashes=(3, 3), zorder=1)
            lines.append(np.array([(edge, level) for edge in axes.get_xlim()]))
            labels.append(Label("ignoring the inputs", (axes.get_xlim()[0], level), MUTED, MUTED))
        for method, x, y in points.itertuples():
            look = self.run.looks[method]
            axes.plot(x, y, look.marker, color=look.colour, ms=9 if look.marker == "*" else 6.5)
            labels.append(Label(printable(method, 24), (x, y), look.colour))
        label_points(axes, labels, lines)
