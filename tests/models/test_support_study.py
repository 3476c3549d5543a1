import pandas as pd
import pytest

from robustsurv.studies import support


def test_the_split_is_the_one_that_was_measured():
    parts = support.support_parts()
    assert [part.X.shape for part in parts] == [(6373, 24), (910, 24), (1822, 24)]
    assert pd.concat(part.X for part in parts).index.is_unique


def test_cox_reproduces_the_reference_with_the_same_bytes_in_every_run(tmp_path, monkeypatch):
    cox = support.REFERENCES["cox"]
    monkeypatch.setattr(support, "REFERENCES", {"cox": cox})
    for folder in "ab":
        support.run(tmp_path / folder, support.Options(seeds=1))
    scores = pd.read_csv(tmp_path / "a" / "scores.csv")
    assert list(scores.concordance) == pytest.approx(cox.concordance, abs=0.004)
    assert list(scores.brier) == pytest.approx(cox.brier, abs=0.001)
    first, second = ({path.name: path.read_bytes() for path in (tmp_path / f).iterdir()} for f in "ab")
    assert first == second


@pytest.mark.parametrize("name", ["deep_cox", "dsm", "dcm", "rsf"])
def test_default_models_score_about_as_well_as_auton_survivals_or_better(name):
    reference = support.REFERENCES[name]
    scores = support.measure(reference.model(random_state=0), *support.support_parts())
    assert (scores.concordance - reference.concordance).min() >= -0.005
    assert (scores.brier - reference.brier).max() <= 0.002
