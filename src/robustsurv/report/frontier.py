"""The clean score against the certified one, with a point per method."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from robustsurv.benchmark.summary.headline import headline_eps
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import CLEAN, Setting
from robustsurv.benchmark.summary.standings import Standings
from robustsurv.pages.labels import Label, label_points
from robustsurv.pages.palette import MUTED
from robustsurv.pages.sheet import Drawing, Sheet, printable
from robustsurv.report.run import ReportedRun
from robustsurv.report.sweeps import ScoreAxis
from robustsurv.report.wording import file_stem, setting_stem, setting_title

_SIZE = (370, 310)
# A tile has room for this many names. With more, it grows.
_NAMES = 20
# Room for names, as a share of the range of the clean scores.
_SPARE = 0.3


class Frontier:
    """One metric. A run without certificates shows the attack that sorts its leaderboard.

    Attributes:
        views: The points that can be drawn, for the leaderboard's average and at the headline eps.
    """

    def __init__(self, run: ReportedRun, board: Standings) -> None:
        self.run, self.metric, leading = run, board.metric, board.leading
        settings = dict.fromkeys([leading, Setting(leading.averaged or leading.attack, headline_eps(run))])
        points = {setting: self._points(setting) for setting in settings if leading.eps and 0 in run.eps}
        self.views = {setting: own for setting, own in points.items() if len(own)}

    @property
    def undrawn(self) -> list[str]:
        """The methods that some tile lacks."""
        return [m for m in self.run.methods if any(m not in points.index for points in self.views.values())]

    def drawing(self) -> Drawing:
        run, label = self.run, self.run.label(self.metric)
        growth = max(len(run.methods) / _NAMES, 1) ** 0.5
        size = round(_SIZE[0] * growth), round(_SIZE[1] * growth)
        sheet = Sheet(f"{label}: clean, and with errors", len(self.views), size=size)
        for setting, points in self.views.items():
            title = setting_title(run, setting)
            axes = sheet.panel(title, (46, 21, 9, 33), f"{label} of every method: clean against {title}")
            axes.set(xlabel=printable(f"{label}, clean", 60), ylabel=printable(setting.attack, 50))
            self._draw(axes, points)
        alone = dict(enumerate(map(setting_stem, self.views)))
        return sheet.finish(f"leaderboard_{file_stem(self.metric)}.svg", alone)

    def _points(self, setting: Setting) -> pd.DataFrame:
        """Both means are over the same datasets."""
        run, block = self.run, complete_block(self.run, setting, self.metric)
        if not block.datasets:
            return pd.DataFrame()
        cells = np.ix_([*map(run.datasets.index, block.datasets)], [*map(run.methods.index, block.methods)])
        clean = run.comparable(Setting(CLEAN, 0.0), self.metric)[cells]
        means = {"x": clean.mean(axis=(0, 2)), "y": block.values.mean(axis=(0, 2))}
        points = pd.DataFrame(means, index=block.methods)
        for side, values in means.items():
            scale = ScoreAxis.of(values, usual=means["x"])
            points = points[points[side].between(scale.low, scale.high)]
        return points

    def _draw(self, axes: Axes, points: pd.DataFrame) -> None:
        for side, values in points.items():
            ScoreAxis.of(values.to_numpy(), usual=points["x"].to_numpy()).lay_out(axes, str(side))
        left, right = axes.get_xlim()
        if axes.get_xscale() == "linear":  # the best clean scores crowd together, at one end
            spare = _SPARE * (right - left)
            higher = self.run.higher_is_better(self.metric)
            left, right = (left, right + spare) if higher else (left - spare, right)
            axes.set_xlim(left, right)
        axes.grid()
        diagonal = np.linspace(left, right, 20)
        axes.plot(diagonal, diagonal, color=MUTED, lw=0.7, dashes=(3, 3), zorder=1)
        labels = []
        for method, x, y in points.itertuples():
            look = self.run.looks[method]
            axes.plot(x, y, look.marker, color=look.colour, ms=9 if look.marker == "*" else 6.5)
            labels.append(Label(printable(method, 24), (x, y), look.colour))
        label_points(axes, labels, [np.column_stack([diagonal, diagonal])])
