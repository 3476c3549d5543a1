"""An attack that does not apply to a model is told apart from a score that is missing."""

import json

import numpy as np
import pandas as pd
from summary.runs import made_up, noisy, written

from robustsurv import Threat
from robustsurv.benchmark.summary.results import lacking_ability
from robustsurv.models import RandomSurvivalForest

NOTE = "fgsm needs gradients, which this model does not have."


def test_an_inapplicable_attack_is_no_gap(tmp_path):
    def values(rows):
        lacking = rows["method"].isin(["rsf", "boosting"]) & (rows["attack"] == "fgsm") & (rows["eps"] > 0)
        return noisy(rows).mask(lacking)

    run = made_up(values, methods=["cox", "rsf", "boosting"], attacks=["fgsm", "certified"], eps=[0, 0.5])
    run.scores.loc[run.scores["value"].isna(), "note"] = NOTE
    for gaps in (0, 1):
        run.scores.loc[: gaps - 1, ["value", "note"]] = np.nan, "it diverged."
        folder = written(run, tmp_path / str(gaps))
        counts, text = json.loads((folder / "metrics.json").read_bytes()), (folder / "summary.md").read_text()
        assert (counts["missing_scores"], counts["inapplicable_scores"]) == (gaps, 3 * 2 * 5 * 2)
        assert "The fgsm attack needs gradients, so it does not apply to rsf and boosting." in text
        assert ("scores are missing, of cox under fgsm." in text) == ("missing" in text) == bool(gaps)


def test_the_note_is_the_one_that_a_sweep_writes():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"age": generator.normal(size=40)})
    y = pd.DataFrame({"time": generator.exponential(size=40), "event": True})
    model = RandomSurvivalForest(n_estimators=2).fit(X, y)
    scores = model.evaluate(X, y, Threat(eps=0.1), attacks=["fgsm"], metrics=["concordance"])
    assert lacking_ability(scores).dropna().tolist() == ["gradients"]
