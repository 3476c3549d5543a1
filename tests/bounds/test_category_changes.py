"""Regions built from a `Threat`, against every raw row that the threat's own words allow."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from bounds.random_cases import BOUNDERS, contains, random_network
from bounds.random_graphs import AFFINE_STEPS, RELUS, STEPS, random_graph

from robustsurv.attacks.ascent import ascend
from robustsurv.attacks.row_region import RowRegion
from robustsurv.bounds import categories, output
from robustsurv.bounds.exact import exact_ranges
from robustsurv.bounds.graph import Activate, Concatenate, Graph, Linear
from robustsurv.bounds.region import Region
from robustsurv.data.moves import encode_threat
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.threat import Threat

LEVELS = {"sex": ["f", "m"], "site": ["arm", "leg", "lung"], "grade_level": ["1", "2", "3", "4"]}
ROWS = pd.DataFrame(
    {
        "age": [40, 58.5, np.nan, 71],
        "grade": [1, 3, 2, 4],
        "sex": ["f", "m", "m", None],
        "site": ["arm", "lung", "leg", "leg"],
        "grade_level": ["1", "3", "2", "4"],  # the same variable as grade
    }
)
THREATS = {
    "one change": Threat(category_changes=1),
    "two changes and a tolerance": Threat(tolerance={"age": "10%"}, category_changes=2),
    "more changes than fields": Threat(category_changes=9),
    "fixed fields": Threat(tolerance={"age": 5}, fixed=["site", "grade"], category_changes=1),
    "a twin within its tolerance": Threat(tolerance={"grade": 1}),
    "ranges": Threat(
        tolerance={"age": 8, "grade": 1}, ranges={"age": (38, 70), "grade": (2, None)}, category_changes=1
    ),
}


@pytest.fixture(scope="module", params=["standard", "minmax"])
def preprocessor(request):
    return Preprocessor(scale=request.param).fit(ROWS)


@pytest.fixture(params=["narrow", "wide"])
def either_way(request, monkeypatch):
    """A wide table sums by field where a narrow one multiplies by a square matrix."""
    if request.param == "wide":
        monkeypatch.setattr(categories, "_NARROW", 0)


def possible_rows(row, threat):
    """Every choice of levels, each with a grid of ages."""
    ages = [row["age"]]
    if "age" in threat.tolerance and not math.isnan(row["age"]):
        amount = 0.1 * row["age"] if threat.tolerance["age"] == "10%" else threat.tolerance["age"]
        low, high = threat.ranges.get("age", (0, 200))
        low, high = min(low, row["age"]), max(high, row["age"])
        ages = np.linspace(max(row["age"] - amount, low), min(row["age"] + amount, high), 101)
    fixed = {"grade_level" if name == "grade" else name for name in threat.fixed}
    options = [[row[name]] if name in fixed or row[name] is None else LEVELS[name] for name in LEVELS]
    for sex, site, level in product(*options):
        step = abs(int(level) - row["grade"])
        changes = (sex != row["sex"]) + (site != row["site"]) + (step > threat.tolerance.get("grade", 0))
        valid = step == 0 or int(level) >= threat.ranges.get("grade", (0,))[0]
        if valid and changes <= (threat.category_changes or 0):
            yield from ((age, int(level), sex, site, level) for age in ages)


def enumerated(preprocessor, threat):
    """The region, and for each row all its possible inputs, encoded."""
    tables = (pd.DataFrame(possible_rows(row, threat), columns=ROWS.columns) for _, row in ROWS.iterrows())
    region = Region.of(preprocessor.transform(ROWS), encode_threat(threat, preprocessor, ROWS))
    return region, [torch.from_numpy(preprocessor.transform(table)) for table in tables]


def true_range(network, inputs):
    return torch.stack([torch.stack(tuple(network(x[None]).aminmax(dim=1))) for x in inputs], dim=2).unbind()


@pytest.mark.parametrize("threat", THREATS)
def test_every_bound_is_exact_for_a_linear_model_and_sound_for_a_network(preprocessor, threat, either_way):
    region, inputs = enumerated(preprocessor, THREATS[threat])
    for seed, hidden, bounder in product(range(3), [(), (8,), (6, 6), (5, 5, 5)], BOUNDERS.values()):
        network = random_network(seed, (region.x.shape[2], *hidden, 3))
        bounds, truth = bounder(network, region), true_range(network, inputs)
        assert contains(bounds, *truth)
        if not hidden:
            torch.testing.assert_close(tuple(bounds), truth, rtol=0, atol=1e-10)


@pytest.mark.parametrize("threat", THREATS)
def test_every_bound_is_exact_for_an_affine_graph_and_sound_for_any(preprocessor, threat, either_way):
    region, inputs = enumerated(preprocessor, THREATS[threat])
    torch.testing.assert_close(tuple(region.hull), true_range(lambda x: x, inputs), rtol=0, atol=1e-10)
    for seed, kinds in product(range(4), [STEPS, AFFINE_STEPS]):
        graph = random_graph(seed + 4 * len(threat), region.x.shape[2], steps=5, kinds=kinds)
        truth = true_range(graph, inputs)
        for bounder in BOUNDERS.values():
            bounds = bounder(graph, region)
            assert contains(bounds, *truth, 1e-10)
            if kinds == AFFINE_STEPS:
                torch.testing.assert_close(tuple(bounds), truth, rtol=0, atol=1e-10)


def test_a_skip_connection_is_exact_for_intervals_too(preprocessor):
    """The hidden neurons are always off, so all that is left is the skip."""
    region, inputs = enumerated(preprocessor, THREATS["one change"])
    columns = region.x.shape[2]
    first, last = (random_network(0, widths).layers[0] for widths in ((columns, 3), (columns + 3, 2)))
    hidden = [Linear((0,), first.weight, first.bias - 100), Activate((1,), RELUS[0])]
    graph = Graph([*hidden, Concatenate((0, 2)), Linear((3,), *last)], torch.zeros(1, 0))
    torch.testing.assert_close(tuple(BOUNDERS["ibp"](graph, region)), true_range(graph, inputs))


@pytest.mark.parametrize("threat", THREATS)
def test_exact_ranges_are_those_of_the_enumeration(preprocessor, threat):
    region, inputs = enumerated(preprocessor, THREATS[threat])
    network = random_network(len(threat), (region.x.shape[2], 5, 4, 1))
    (bounds, solved), truth = exact_ranges(network, region, math.inf), true_range(network, inputs)
    assert solved.all()
    assert contains(bounds, *truth)
    torch.testing.assert_close(tuple(bounds), truth, rtol=0, atol=1e-3)


@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize("steps", [1, 10])
def test_an_attack_ends_at_a_possible_input(preprocessor, threat, steps, either_way):
    region, inputs = enumerated(preprocessor, THREATS[threat])
    networks = [random_network(seed, (region.x.shape[2], 8, 8, 1)) for seed in range(5)]
    attacks = torch.cat([ascend(network, region, steps) for network in networks])
    assert (attacks != region.x).any()
    for attacked in attacks:
        for point, possible in zip(attacked, inputs, strict=True):
            assert possible[:, 0].min() - 1e-12 <= point[0] <= possible[:, 0].max() + 1e-12  # the age
            assert (possible - point)[:, 1:].abs().amax(1).min() < 1e-12


@pytest.mark.parametrize("threat", THREATS)
def test_the_nearest_allowed_row_is_that_of_the_enumeration(preprocessor, threat, either_way):
    region, inputs = enumerated(preprocessor, THREATS[threat])
    rows = 2 * torch.randn(
        region.x.shape[1:], generator=torch.Generator().manual_seed(0), dtype=torch.float64
    )
    for row, nearest, possible in zip(rows, RowRegion(region).project(rows), inputs, strict=True):
        best = possible[(possible - row)[:, 1:].norm(dim=1).argmin()]
        torch.testing.assert_close(nearest[1:], best[1:], rtol=0, atol=1e-12)


@pytest.mark.parametrize("names", [["age"], ["site"], ["grade", "grade_level"]])
def test_folding_the_still_columns_changes_no_bound(preprocessor, names, monkeypatch):
    threat = Threat(eps=1, category_changes=1)
    fixed = replace(threat, fixed=[name for name in ROWS if name not in names])
    x = preprocessor.transform(ROWS)
    whole, alone = (Region.of(x, encode_threat(each, preprocessor, ROWS)) for each in (threat, fixed))
    monkeypatch.setattr(output, "_FEWEST_FOLDED", 1)
    network = random_network(0, (x.shape[1], 3, 4, 2))
    narrow = output.folded(network, whole.only(np.concatenate([preprocessor.positions[n] for n in names])))
    assert narrow[1].x.shape[2] < x.shape[1]
    for bounder in BOUNDERS.values():
        torch.testing.assert_close(bounder(*narrow), bounder(network, alone), rtol=0, atol=1e-12)
