import json

import pandas as pd
import pytest

from robustsurv.studies import support


def test_the_split_is_the_one_that_was_measured():
    parts = support.support_parts()
    assert [part.X.shape for part in parts] == [(6373, 24), (910, 24), (1822, 24)]
    assert pd.concat(part.X for part in parts).index.is_unique


def test_cox_reproduces_the_reference_and_a_miss_is_reported(tmp_path, monkeypatch):
    cox = support.REFERENCES["cox"]
    unreachable = cox._replace(concordance=(0.9, *cox.concordance[1:]), most_seconds=0)
    monkeypatch.setattr(support, "REFERENCES", {"cox": cox, "harder": unreachable})
    support.run(tmp_path, support.Options(seeds=1))
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores.concordance[:3]) == pytest.approx(cox.concordance, abs=0.004)
    assert list(scores.brier[:3]) == pytest.approx(cox.brier, abs=0.001)
    assert list(scores.concordance_target) == ["pass"] * 3 + ["fail", "pass", "pass"]
    assert list(pd.read_csv(tmp_path / "seconds.csv").seconds_target) == ["none", "fail"]
    assert "C of harder at 14 days" in json.loads((tmp_path / "study.json").read_text())["text"][-1]
