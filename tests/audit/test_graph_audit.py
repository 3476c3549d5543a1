"""The audit of residual, dense and gated networks. Stored figures stand in for auto_LiRPA's environment."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from robustsurv import Threat, from_torch
from robustsurv.audit import graphs
from robustsurv.audit.auditor import Auditor
from robustsurv.audit.bounds import BOUNDERS, boxes, our_ends
from robustsurv.bounds.region import Region
from robustsurv.cli import main

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/auto_lirpa_graphs.json").read_bytes())
RADII, ROWS = REFERENCE["radii"], np.array(REFERENCE["rows"])


def stored_ends(name):
    return {bound: np.array(ends)[..., None] for bound, ends in REFERENCE["networks"][name]["bounds"].items()}


def failures(ours, theirs, found):
    table = pd.DataFrame(graphs.compare(ours, theirs, found, RADII))
    return (
        table.groupby("bound")[["unsound", "too_wide"]]
        .sum()
        .query("unsound + too_wide > 0")
        .T.to_dict("list")
    )


@pytest.mark.parametrize("name", REFERENCE["networks"])
def test_bounds_are_sound_and_no_wider_than_auto_lirpas(name):
    state = {key: np.array(value) for key, value in REFERENCE["networks"][name]["state"].items()}
    module = graphs.modules()["restored"](name, ROWS.shape[1], state, width=REFERENCE["width"])
    frame = pd.DataFrame(ROWS).add_prefix("x")
    model = from_torch(module, frame)
    region = boxes(model, frame, [Threat(tolerance=dict.fromkeys(frame, eps)) for eps in RADII])
    ours, theirs = our_ends(model.predictor_.network, region), stored_ends(name)
    x = torch.tensor(np.tile(ROWS, (1, len(RADII), 1)))
    radius = torch.tensor(np.repeat(RADII, len(ROWS)))[:, None].expand_as(x)
    assert not failures(ours, theirs, graphs.reached(module, Region(x, radius, radius)))
    if name in ("residual", "residual_batch_norm", "dense"):  # both relax a ReLU by the same rule
        np.testing.assert_allclose(ours["crown_ibp"], theirs["crown_ibp"], atol=1e-9)


def test_the_search_reaches_both_extremes_of_a_linear_module():
    module, x = torch.nn.Linear(40, 1, dtype=torch.float64), torch.zeros(1, 2, 40, dtype=torch.float64)
    weight = torch.linspace(-1, 1, 40, dtype=torch.float64)[None]
    module.load_state_dict({"weight": weight, "bias": torch.zeros(1)})
    found = graphs.reached(module, Region(x, x + 1, x + 1))
    np.testing.assert_allclose(found[..., 0], weight.abs().sum().item() * np.array([[-1, -1], [1, 1]]))


@pytest.mark.parametrize(
    ("side", "widening", "expected"),
    [
        ("ours", 0.049, {}),
        ("ours", 0.051, {"crown": [0, 1]}),
        ("ours", -1e-6, {"crown": [1, 0]}),
        ("ours", np.inf, {"crown": [0, 1]}),
        ("ours", np.nan, {"crown": [1, 1]}),
        ("theirs", np.inf, {"crown": [0, 1]}),
        ("theirs", np.nan, {"crown": [0, 1]}),
    ],
)
def test_one_planted_fault_is_found(side, widening, expected):
    found = stored_ends("gated")["crown"]
    ends = {each: {name: found.copy() for name in BOUNDERS} for each in ("ours", "theirs")}
    ends[side]["crown"][1, 5] += widening * (found[1, 5] - found[0, 5])
    assert failures(**ends, found=found) == expected


def test_an_incomplete_answer_is_a_failure():
    ours, theirs = stored_ends("dense"), stored_ends("dense")
    theirs["ibp"] = theirs["ibp"][:, :1]
    del theirs["crown"]
    found = ours["crown"].mean(0, keepdims=True).repeat(2, 0)
    assert failures(ours, theirs, found) == {"ibp": [0, 8], "crown": [0, 8]}


def test_the_command_fails_and_names_the_network_whose_bound_is_too_wide(tmp_path, monkeypatch, capsys):
    def no_width(auditor, questions):
        return [dict.fromkeys(BOUNDERS, np.zeros((2, len(question["x"]), 1))) for question in questions]

    monkeypatch.setattr(Auditor, "is_built", True)
    monkeypatch.setattr(Auditor, "bounds", no_width)
    for name, value in {"DATASETS": ["stagec"], "DEFENCES": [None], "EPOCHS": 1, "RADII": [0.5]}.items():
        monkeypatch.setattr(graphs, name, value)
    monkeypatch.chdir(tmp_path)
    assert main(["audit", "--only", "graphs", "--dir", "run", "--rows", "2"]) == 1
    table = pd.read_csv("run/results/audit/graphs.csv")
    assert not table["unsound"].any()
    assert set(table.loc[table["too_wide"] == 0, "module"]) == set(graphs.SEARCHED_ONLY)
    assert "stagec" in capsys.readouterr().out.partition("## Failures")[2]
