"""Our side of the audit. Stored figures of auto_LiRPA stand in for its environment."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from robustsurv.audit import training
from robustsurv.audit.auditor import Auditor
from robustsurv.audit.bounds import BOUNDERS, compare
from robustsurv.cli import main

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/auto_lirpa_bounds.json").read_bytes())
CASE = REFERENCE["cases"][-1]


def stored_ends():
    return {
        name: np.array([CASE[f"G_{name}"][end] for end in ("lower", "upper")])[..., None] for name in BOUNDERS
    }


def disagreements(theirs):
    return {row["bound"]: row["disagreements"] for row in compare(stored_ends(), theirs)}


def test_rounding_is_no_disagreement():
    assert not any(disagreements({name: ends * (1 + 1e-14) for name, ends in stored_ends().items()}).values())


@pytest.mark.parametrize("name", BOUNDERS)
@pytest.mark.parametrize("error", [1e-8, -1e-8, np.nan, np.inf])
def test_one_planted_disagreement_is_found(name, error):
    theirs = stored_ends()
    theirs[name][1, 7] += error
    assert disagreements(theirs) == dict.fromkeys(BOUNDERS, 0) | {name: 1}


def test_an_incomplete_answer_is_a_disagreement():
    theirs = stored_ends()
    theirs["ibp"] = theirs["ibp"][:, :1]
    del theirs["crown"]
    assert disagreements(theirs) == {"ibp": 32, "crown_ibp": 0, "crown": 32}


def test_the_command_fails_and_names_the_network_when_the_auditor_disagrees(tmp_path, monkeypatch, capsys):
    def intervals_only(auditor, targets):
        """Answers with plain interval arithmetic for all three bounds, which is right for IBP alone."""
        (answers,) = targets
        answers.mkdir()
        for path in (answers.parent / "questions").iterdir():
            question = dict(np.load(path))
            lower, upper = question["lower"], question["upper"]
            for depth in range(3):
                weight, bias = question[f"weight_{depth}"].astype(float), question[f"bias_{depth}"]
                rising, falling = weight.clip(min=0), weight.clip(max=0)
                ends = np.array([lower @ rising + upper @ falling, upper @ rising + lower @ falling]) + bias
                lower, upper = np.maximum(ends, 0.01 * ends)
            np.savez(answers / path.name, **dict.fromkeys(BOUNDERS, ends))

    monkeypatch.setattr(Auditor, "is_built", True)
    monkeypatch.setattr(Auditor, "answer", intervals_only)
    monkeypatch.chdir(tmp_path)
    settings = ["datasets=[stagec]", "methods=[baseline, kaplan_meier]", "seeds=1", "training.epochs=1"]
    options = ["--only", "bounds", "--dir", "run", "--rows", "5", "--cores", "1"]
    assert main(["audit", *options, "--set", "eps=[0, 0.5]", *settings]) == 1
    table = pd.read_csv("run/results/audit/bounds.csv", index_col="bound")
    assert table["disagreements"].to_dict() == {"ibp": 0, "crown_ibp": 10, "crown": 10}
    said = capsys.readouterr().out
    assert all(words in said for words in ("DISAGREES", "stagec", "baseline", "not checked: kaplan_meier"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--python", sys.executable], "needs Python 3.10"),
        (["--python", "no-such-python"], "needs Python 3.10"),
        (["--training", "--preset", "quick"], "under the paper preset"),
    ],
)
def test_what_cannot_work_is_refused_before_any_training(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["audit", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_seed_without_a_score_is_not_averaged_away(tmp_path):
    cells = [(0, 0, 0.6), (1, 0, 0.8), (0, 0.5, 0.321), (1, 0.5, np.nan)]
    scores = pd.DataFrame(cells, columns=["seed", "eps", "value"])
    training.write_outcome(
        scores.assign(dataset="zinc", method="sawar", attack="fgsm", metric="ibs"), tmp_path
    )
    last = (tmp_path / "training.md").read_text().splitlines()[-1]
    assert [cell.strip() for cell in last.split("|")[1:-1]] == ["zinc", "sawar", "0.700", "nan"]
