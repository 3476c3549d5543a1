import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score

import robustsurv
from robustsurv import Threat, metrics
from robustsurv.data.visits import Visits, remaining_outcomes
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models import Cox
from robustsurv.models.recurrent import CELLS, RecurrentModel
from robustsurv.registry import SEQUENCE_MODELS

TIMES = [3.0, 0.0, 8.0]


@pytest.fixture(params=SEQUENCE_MODELS)
def model(request):
    return SEQUENCE_MODELS[request.param].load()(epochs=2, hidden=(5, 4))


@pytest.fixture
def splits(monkeypatch):
    """The splits that `fit` trains on."""
    seen, train = [], RecurrentModel._train

    def noting(self, schedule, given, seeds):
        seen.extend(given)
        return train(self, schedule, given, seeds)

    monkeypatch.setattr(RecurrentModel, "_train", noting)
    return seen


def assert_same(a, b):
    np.testing.assert_allclose(a, b, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("cell", "impute"), [("rnn", "mean"), ("lstm", "median"), ("gru", "knn")])
def test_a_visit_reads_its_own_past_and_nothing_else(model, table, cell, impute):
    X, y = table
    survival = model.set_params(cell=cell, impute=impute).fit(X, y).predict_survival(X, TIMES)
    number = X.groupby("id").cumcount()
    for known in (0, 3):
        past = number <= known
        assert_same(model.predict_survival(X[past], TIMES), survival[past])
        other = X.assign(marker=X.marker.where(past, 99), ward=X.ward.where(past, "a"), visit=X.visit + ~past)
        assert_same(model.predict_survival(other, TIMES)[past], survival[past])
    alone = X.id == X.id[(number == 0) & X.marker.isna()].iloc[-1]
    assert_same(model.predict_survival(X[alone], TIMES), survival[alone])
    complete = X.assign(marker=X.marker.fillna(0))
    earlier = complete.assign(marker=complete.marker + 3 * (number == 0))
    assert (model.predict(earlier) != model.predict(complete))[number == 1].all()


@pytest.mark.parametrize("cell", CELLS)
def test_the_saved_encoder_is_torchs_own_cell(model, table, cell):
    X, y = table
    model.set_params(cell=cell, hidden=(4,)).fit(X, y)
    encoded = model.encode(X[X.id == X.id.mode()[0]])
    reference = CELLS[cell](encoded.shape[1] - 4, 4, dtype=torch.float64)
    reference.load_state_dict(
        {name: torch.tensor(model.state_[f"encoder/layers.0.{name}"]) for name in reference.state_dict()}
    )
    assert_same(reference(encoded[:, 4:])[0].detach(), encoded[:, :4])


def test_row_order_changes_nothing_and_nothing_is_changed(model, table):
    X, y = table
    before, random_state = (X.copy(), y.copy()), torch.get_rng_state()
    order, weight = np.random.default_rng(0).permutation(len(X)), np.linspace(1, 2, len(X))
    shuffled = clone(model).fit(X.iloc[order, ::-1][X.columns], y.iloc[order], weight[order])
    expected = model.fit(X, y, weight).predict_survival(X, TIMES)
    assert_same(shuffled.predict_survival(X.iloc[order, ::-1], TIMES), expected[order])
    assert (expected[:, 1] == 1).all() and (expected[:, 0] >= expected[:, 2]).all()
    assert X.equals(before[0]) and y.equals(before[1]) and torch.equal(torch.get_rng_state(), random_state)


def test_whole_patients_and_groups_are_held_out(model, table, splits):
    X, y = table
    model.fit(X, y).fit(X, y, groups=X.id // 3)
    for split, size in zip(splits, (1, 3), strict=True):
        assert len(split.train) + len(split.validation) == len(X)
        assert not set(split.train.patient // size) & set(split.validation.patient // size)
        assert split.preprocessor.fill_[0] == pytest.approx(split.train.frame.visit.mean())


def test_given_validation_must_be_other_patients(model, table, splits):
    X, y = table
    model.fit(X[X.id < 40], y[X.id < 40], validation=(X[X.id >= 40], y[X.id >= 40]))
    assert len(splits[0].train) == (X.id < 40).sum()
    with pytest.raises(InputError, match="in both X and validation"):
        model.fit(X[::2], y[::2], validation=(X[1::2], y[1::2]))


def test_a_patient_of_weight_zero_is_ignored(model, table):
    X, y = table
    kept = X.id % 5 > 0
    assert_same(clone(model).fit(X, y, kept * 1.0).predict(X), model.fit(X[kept], y[kept]).predict(X))


def test_weights_pull_survival_towards_the_heavier_patients(model, table):
    X, y = table
    means = [clone(model).fit(X, y, w).predict_survival(X, [5]).mean() for w in (None, 1 + 9 * y.event)]
    assert means[1] < means[0] - 0.05


def test_saving_keeps_the_model(model, table, tmp_path):
    X, y = table
    X = X.rename(columns={"id": "patient", "visit": "day"}).astype({"patient": str})
    model.set_params(id_column="patient", visit_column="day", cell="lstm").fit(X, y).save(tmp_path / "model")
    loaded = robustsurv.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert (loaded.predict_survival(X, TIMES) == model.predict_survival(X, TIMES)).all()


def test_cross_validation_scores_the_remaining_times(model, table):
    X, y = table
    train, test = next(GroupKFold(2).split(X, groups=X.id))
    risk = clone(model).fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])
    expected = metrics.concordance(y.assign(time=y.time - X.visit).iloc[test], risk)
    assert cross_val_score(model, X, y, groups=X.id, cv=GroupKFold(2))[0] == expected


def test_an_event_on_the_day_of_a_visit_and_single_visits_fit(model, table):
    X, y = table
    y = y.assign(time=X.groupby("id").visit.transform("max"))
    for rows in (X.visit >= 0, X.visit == 0):
        assert np.isfinite(model.fit(X[rows], y[rows]).predict_survival(X, TIMES)).all()


def test_threats_are_refused_with_the_reason(model, table):
    X, y = table
    assert "sequences" in model.abilities and not {"defences", "bounds"} & set(model.abilities)
    with pytest.raises(UnsupportedError, match=r"takes no defence.*history"):
        clone(model).set_params(defence="pgd").fit(X, y)
    with pytest.raises(UnsupportedError, match="has no bounds"):
        model.fit(X, y).survival_bounds(X, TIMES, Threat(eps=0.1))
    with pytest.raises(UnsupportedError, match="has no bounds"):
        model.certified_radius(X, 0.0)
    with pytest.raises(UnsupportedError, match="has no bounds"):
        model.evaluate(X, y, Threat(eps=0.1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": "GRU"}, 'Did you mean "gru"'),
        ({"hidden": ()}, "recurrent layer"),
        ({"batch_size": 1}, "least 2"),
    ],
)
def test_bad_options_are_named(table, options, message):
    with pytest.raises(InputError, match=message):
        robustsurv.models.RecurrentCox(**options).fit(*table)


@pytest.mark.parametrize(("name", "cell"), [("recurrent_cox", "gru"), ("recurrent_dsm", "lstm")])
def test_history_recovers_what_one_visit_cannot(simulate, name, cell):
    (X, y, _), (X_test, y_test, hazard) = simulate(800, seed=1), simulate(600, seed=2)
    model = SEQUENCE_MODELS[name].load()(cell=cell, hidden=(8,), patience=6).fit(X, y)
    latest = Cox().fit(Visits.of(X, "id", "visit").frame, remaining_outcomes(X, y))
    late = (X_test.groupby("id").cumcount() >= 4).to_numpy()
    remaining = remaining_outcomes(X_test, y_test)[late]
    scores = [metrics.concordance(remaining, m.predict(X_test)[late]) for m in (model, latest)]
    assert scores[0] > scores[1] + 0.04
    errors = [
        pd.Series(m.predict_survival(X_test, [6])[:, 0] - np.exp(-6 * hazard))[late].abs().mean()
        for m in (model, latest)
    ]
    assert errors[0] < 0.85 * errors[1]
