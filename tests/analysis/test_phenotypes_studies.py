import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

from robustsurv.analysis.phenotypes.by_likeness import ClusteringPhenotyper
from robustsurv.analysis.phenotypes.by_response import CMHEPhenotyper, VirtualTwinsPhenotyper
from robustsurv.analysis.phenotypes.groups import phenotype_purity
from robustsurv.data.responders import simulate_responders
from robustsurv.models.cox import Cox
from robustsurv.studies import benefit, phenotypes

TRIAL = simulate_responders(300, log_hazard_ratios=(-1, -1))


@pytest.fixture
def file_options(tmp_path):
    table = TRIAL.X.assign(days=TRIAL.y.time, died=TRIAL.y.event * 1, drug=TRIAL.treated * 1)
    table.rename(columns={"x0": "=$a^$"}).to_csv(tmp_path / "trial.csv", index=False)
    return {"file": str(tmp_path / "trial.csv"), "time": "days", "event": "died"}


def finished(out):
    study = json.loads((out / "study.json").read_text())
    assert all((out / entry["file"]).stat().st_size for entry in study["tables"] + study["figures"])
    return " ".join(study["text"])


def test_phenotypes_of_a_users_file(file_options, tmp_path, monkeypatch):
    every = phenotypes._phenotypers

    def briefly(*given):
        return {
            n: p.set_params(model__epochs=2) if n in ("DCM", "DSM") else p for n, p in every(*given).items()
        }

    monkeypatch.setattr(phenotypes, "_phenotypers", briefly)
    phenotypes.run(tmp_path, phenotypes.Options(**file_options, intersect=["=$a^$"], times=[400, 100]))
    assert "paper" not in finished(tmp_path)
    table = pd.read_csv(tmp_path / "purity.csv", index_col="grouping")
    assert list(table.columns) == ["at_100", "at_400", "integrated_to_400"]
    halves = TRIAL.X.x0 > TRIAL.X.x0.median()
    expected = phenotype_purity(TRIAL.y, halves, [100, 400]).iloc[[0, 1, 3]]
    np.testing.assert_allclose(table.iloc[:2].T, expected[["no_grouping", "grouped"]], atol=1e-4)
    assert list(pd.read_csv(tmp_path / "held_out.csv").grouping) == list(table.index)
    assert "'=$a^$" in (tmp_path / "groups_dcm.csv").read_text()


def test_the_papers_unsupervised_row_is_reproduced_on_support():
    population = phenotypes._population(phenotypes.Options())
    X, y = population.cohort.frame, population.cohort.outcomes
    groups = ClusteringPhenotyper(scale_levels=False).fit(X).predict(X)
    purity = phenotype_purity(y, groups, population.times).iloc[[0, 1, 2, 5]]
    np.testing.assert_allclose(purity.grouped, [0.246, 0.230, 0.187, 0.218], atol=0.001)


@pytest.mark.parametrize("name", ["DCM", "DSM"])
def test_supervised_groups_of_support_are_purer_than_the_papers(name):
    population = phenotypes._population(phenotypes.Options())
    cohort = population.cohort
    (groups,) = phenotypes._groups(phenotypes._phenotypers(3, None)[name], cohort, cohort)
    integrated = phenotype_purity(cohort.outcomes, groups, population.times).grouped.iloc[-1]
    assert integrated <= 0.205 < phenotypes.PAPER["DCM"][-1]


@pytest.mark.parametrize("name", ["CMHE", "Virtual twins"])
def test_default_phenotypers_find_who_benefits_in_the_studys_first_trial(name):
    generator = np.random.default_rng(0)
    train, test = (simulate_responders(rows, random_state=generator) for rows in (4000, 2000))
    phenotyper = benefit._phenotypers(365, seed=0)[name].fit(train.X, train.y, train.treated)
    assert roc_auc_score(test.benefits, phenotyper.predict_proba(test.X)[:, -1]) >= 0.9


def test_options_of_a_file_need_the_file():
    with pytest.raises(ValidationError, match="drop: these describe a file"):
        phenotypes.Options(drop=["age"])


def test_benefit_on_a_users_file_explains_an_empty_group(file_options, tmp_path, monkeypatch):
    def briefly(horizon, seed):
        twins = VirtualTwinsPhenotyper(horizon, Cox(), threshold=-horizon, n_fits=1)
        return {"CMHE": CMHEPhenotyper(epochs=2, n_fits=1), "Virtual twins": twins}

    monkeypatch.setattr(benefit, "_phenotypers", briefly)
    small = {"seeds": 1, "patients": 200, "folds": 2, "resamples": 20, "horizon": 300}
    benefit.run(tmp_path, benefit.Options(**file_options, **small, treatment="drug", covariates=["x1", "x2"]))
    text, table = finished(tmp_path), pd.read_csv(tmp_path / "effects.csv")
    assert 'Virtual twins: the group "Less benefit" is empty' in text
    auc = pd.read_csv(tmp_path / "trials.csv").auc[0]
    assert f"CMHE: the held-out AUC runs from {auc:.3f} to {auc:.3f}." in text
    assert list(table.groupby("phenotyper").patients.sum()) == [300, 300]
    assert np.isnan(table.rmst_gain[2]) and table.low[3] > 0
