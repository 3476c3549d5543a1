import numpy as np
import pytest
from scipy.spatial import KDTree

from robustsurv.analysis.counterfactual_plots import plot_benefit
from robustsurv.analysis.counterfactuals import CounterfactualModel
from robustsurv.analysis.plots import outline, plot_phenotypes
from robustsurv.data.confounded import simulate_confounded
from robustsurv.models import Cox
from robustsurv.pages.sheet import as_svg, house_style
from robustsurv.threat import Threat


@pytest.mark.parametrize("fall", [1, 0.002])
def test_an_outline_is_short_and_passes_every_corner_also_where_events_are_rare(fall):
    times = np.sort(np.random.default_rng(0).exponential(300, 5000))
    values = 1 - fall * (np.linspace(0, 0.7, 5000) + 0.3 * (times > 365))
    size = np.array([np.ptp(times), fall])
    kept = outline(times, values) / size
    line = KDTree(np.linspace(kept[:-1], kept[1:], 2000).reshape(-1, 2))
    for corners in (np.column_stack([times, values]), np.column_stack([times[1:], values[:-1]])):
        assert line.query(corners / size)[0].max() < 0.0011
    assert len(kept) < 300


def test_a_flat_curve_is_its_two_ends():
    assert outline(np.arange(1000.0), np.ones(1000)).tolist() == [[0, 1], [999, 1]]


def test_the_figure_of_a_large_cohort_is_small():
    cohort = simulate_confounded(20_000)
    with house_style():
        assert as_svg(plot_phenotypes(cohort.y, cohort.treated), "groups").count("\n") < 1500


def test_shared_bars_cover_every_patients_range():
    cohort, threat = simulate_confounded(2000), Threat(eps=0.1)
    model = CounterfactualModel(Cox()).fit(cohort.X, cohort.y, cohort.treated)
    (patch,) = plot_benefit(model, cohort.X, 365, threat=threat).axes[0].patches
    tops, edges, bottoms = patch.get_data()
    order = model.rmst_benefit(cohort.X, 365).argsort(kind="stable")
    low, high = (end[order] for end in model.rmst_benefit_bounds(cohort.X, 365, threat))
    bar = np.searchsorted(edges, (np.arange(2000) + 0.5) / 20) - 1
    assert len(tops) == 800
    assert (bottoms[bar] <= low).all() and (high <= tops[bar]).all()
