import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from robustsurv import Preprocessor, metrics
from robustsurv.analysis.selection import brier_scorer, fit_best, select_model
from robustsurv.data.simulation import simulate
from robustsurv.data.splits import Split, assign_parts, make_cohort
from robustsurv.errors import InputError
from robustsurv.models import Cox, DeepCox, RandomSurvivalForest


def test_the_score_is_that_of_out_of_fold_curves(X, y):
    selection = select_model(Cox(), {"alpha": [1e5, 1]}, X, y, folds=3)
    part, times = assign_parts(make_cohort(X, y), [1 / 3] * 3, 0), metrics.brier_times(y)
    survival = np.empty((len(y), len(times)))
    for held in (part == fold for fold in range(3)):
        survival[held] = Cox(alpha=1).fit(X[~held], y[~held]).predict_survival(X[held], times)
    assert selection.options == {"alpha": 1} and list(selection.scores.alpha) == [1, 1e5]
    assert selection.scores.ibs[0] == pytest.approx(metrics.integrated_brier(y, y, survival, times))
    assert_array_equal(selection.model.predict(X), Cox(alpha=1).fit(X, y).predict(X))


def test_groups_stop_a_model_from_winning_by_memory():
    cohort, patient = simulate(60), np.repeat(np.arange(60), 5)
    X, y = cohort.X[["x2", "x3"]].iloc[patient], cohort.y[patient]  # features without any signal
    search = RandomSurvivalForest(n_estimators=10), {"min_samples_leaf": [1, 100]}, X, y
    assert select_model(*search, folds=3).options == {"min_samples_leaf": 1}
    assert select_model(*search, folds=3, groups=patient).options == {"min_samples_leaf": 100}


def test_networks_are_selected_with_weights(quick, X, y):
    grid = {"learning_rate": [1e-9, 0.03], "hidden": [(8,)], "scale": ["minmax"]}
    selection = select_model(quick("deep_cox"), grid, X, y, np.linspace(0, 2, len(y)), folds=2)
    assert selection.options["learning_rate"] == 0.03 and selection.model.preprocessor_.scale == "minmax"
    assert (selection.scores.standard_error > 0).all()


def test_fit_best_chooses_for_each_split_from_its_training_rows(X, y, capsys):
    real, noise = make_cohort(X, y), make_cohort(np.random.default_rng(0).normal(size=(len(y), 30)), y)
    splits = [Split(cohort, None, Preprocessor().fit(cohort.frame)) for cohort in (noise, real)]
    searches = fit_best([Cox(alpha=1), Cox(alpha=1e5)], splits, [7, 8], 3)
    models = [found.model for found in searches]
    scores = np.transpose([[record["ibs"] for record in found.records] for found in searches])
    assert [(model.alpha, model.seed_) for model in models] == [(1e5, 7), (1, 8)]
    assert scores.argmin(axis=0).tolist() == [1, 0] and capsys.readouterr().out == ""
    alone = select_model(Cox(), {"alpha": [1, 1e5]}, X, y, folds=3, random_state=8)
    assert_array_equal(scores[:, 1], alone.scores.ibs)
    with pytest.raises(InputError, match='"impute" belongs to the split'):
        fit_best([Cox(), Cox(impute="median")], splits, [7, 8], 3)


def test_the_scorer_serves_scikit_learn(X, y):
    pipeline = make_pipeline(Preprocessor(), Cox())
    search = GridSearchCV(pipeline, {"cox__alpha": [1e5, 1]}, scoring=brier_scorer(y), cv=2).fit(X, y)
    assert search.best_params_ == {"cox__alpha": 1} and -0.25 < search.best_score_ < 0


@pytest.mark.parametrize(
    ("grid", "folds", "message"),
    [
        ({"hiden": [(4,)]}, 2, 'Did you mean "hidden"'),
        ({"epochs": 3}, 2, "grid: .*list"),
        ([], 2, "grid is empty"),
        ({"batch_size": [32, 1]}, 2, "batch_size is 1"),
        ({"epochs": [3]}, 1, "folds must be"),
        ({"epochs": [3]}, 150, "too few to split"),
    ],
)
def test_bad_searches_are_refused(X, y, grid, folds, message):
    with pytest.raises(InputError, match=message):
        select_model(DeepCox(), grid, X, y, folds=folds)
