import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sksurv.metrics import brier_score

from robustsurv.analysis.phenotypes.by_likeness import (
    ClusteringPhenotyper,
    IntersectionalPhenotyper,
    SupervisedPhenotyper,
)
from robustsurv.analysis.phenotypes.groups import describe_phenotypes, phenotype_purity
from robustsurv.analysis.plots import plot_phenotypes
from robustsurv.data.new_rows import UnseenCategoryWarning
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.models.cox import Cox
from robustsurv.models.dcm import DeepCoxMixtures
from robustsurv.models.dsm import DeepSurvivalMachines

TRAIN, TEST = simulate(600, "mixture"), simulate(300, "mixture", random_state=1)


def outcomes(text):
    return pd.DataFrame([{"time": float(word[:-1]), "event": word[-1] == "e"} for word in text.split()])


def blobs(rows, seed):
    generator = np.random.default_rng(seed)
    group = generator.choice(3, rows, p=(0.2, 0.5, 0.3))
    x = 8 * np.eye(3)[group] + generator.normal(size=(rows, 3))
    return pd.DataFrame(x * (1, 1000, 0.01), columns=["a", "b", "c"]), group


@pytest.mark.parametrize(
    "phenotyper",
    [
        IntersectionalPhenotyper(["arm", "x0"]),
        ClusteringPhenotyper(),
        ClusteringPhenotyper(reduction="kernel_pca", method="hierarchical", max_rows=100),
        SupervisedPhenotyper(DeepSurvivalMachines(hidden=(8,), epochs=3)),
    ],
    ids=repr,
)
def test_a_new_patient_gets_the_same_group_in_any_batch_and_any_refit(phenotyper):
    X, before = TRAIN.X.copy(), TRAIN.X.copy()
    with pytest.raises(NotFittedError):
        phenotyper.predict(X)
    fitted = clone(phenotyper).fit(X, TRAIN.y)
    chance = fitted.predict_proba(TEST.X)
    np.testing.assert_allclose(chance.sum(1), 1)
    assert (fitted.classes_[chance.argmax(1)] == fitted.predict(TEST.X)).all()
    np.testing.assert_allclose(fitted.predict_proba(TEST.X.iloc[[7], ::-1]), chance[[7]], atol=1e-9)
    np.testing.assert_array_equal(clone(phenotyper).fit(X, TRAIN.y).predict_proba(TEST.X), chance)
    pd.testing.assert_frame_equal(X, before)
    with pytest.raises(InputError, match="x0"):
        fitted.predict(TEST.X.drop(columns="x0"))


def test_intersections_use_the_training_cuts_and_name_what_is_new():
    X = pd.DataFrame({"age": [50, 60, 70, 80, np.nan], "sex": [0, 1, 0, 1, 1]})
    phenotyper = IntersectionalPhenotyper(["age", "sex"], quantiles=(0, 0.5, 1)).fit(X)
    assert list(phenotyper.classes_) == [
        *(f"age {side} 60, sex = {sex}" for side in ("<=", ">") for sex in (0, 1)),
        "age missing, sex = 1",
        "other",
    ]
    with pytest.warns(UnseenCategoryWarning, match='1 rows.*"age > 60, sex = 2"'):
        groups = phenotyper.predict(pd.DataFrame({"age": [60, 200, 200], "sex": [1.0, 0.0, 2.0]}))
    assert list(groups) == ["age <= 60, sex = 1", "age > 60, sex = 0", "other"]


@pytest.mark.parametrize(
    ("values", "groups"), [([1, 2, 3, 3, 3, 3, 3, 3, 3], 2), (1e9 + np.arange(9), 3), ([4] * 9, 1)]
)
def test_tied_and_close_cuts_still_part_the_rows(values, groups):
    X = pd.DataFrame({"a": values})
    assert len(set(IntersectionalPhenotyper("a", (0.33, 0.66)).fit(X).predict(X))) == groups


@pytest.mark.parametrize("reduction", ["pca", "kernel_pca", None])
@pytest.mark.parametrize("method", ["kmeans", "gaussian_mixture", "hierarchical"])
def test_clusters_find_new_patients_blobs_whatever_the_units(reduction, method):
    phenotyper = ClusteringPhenotyper(reduction=reduction, method=method, dimensions=2, max_rows=150)
    X, truth = blobs(200, seed=1)
    chance = phenotyper.fit(blobs(300, seed=0)[0]).predict_proba(X)
    assert (chance.argmax(1) == np.array([2, 0, 1])[truth]).mean() > 0.98  # the largest first


def test_training_rows_keep_their_place_in_the_hierarchy():
    x = np.random.default_rng(0).normal(size=(150, 3))
    groups = ClusteringPhenotyper(method="hierarchical", reduction=None).fit(x).predict(x)
    assert adjusted_rand_score(groups, AgglomerativeClustering(3).fit_predict(x / x.std(0))) == 1


@pytest.mark.parametrize("model", [DeepCoxMixtures, DeepSurvivalMachines])
def test_supervised_groups_are_the_latent_ones_with_the_early_one_last(model):
    model = model(components=2, hidden=(), learning_rate=0.03, epochs=25)
    groups = SupervisedPhenotyper(model).fit(TRAIN.X, TRAIN.y).predict(TEST.X)
    assert (groups == TEST.membership.argmax(1)).mean() > 0.85
    assert not hasattr(model, "state_")


@pytest.mark.parametrize(
    ("phenotyper", "error", "message"),
    [
        (IntersectionalPhenotyper(["arms"]), InputError, 'Did you mean "arm"'),
        (IntersectionalPhenotyper([]), InputError, "columns is empty"),
        (IntersectionalPhenotyper(["x0"], (25, 75)), InputError, "between 0 and 1"),
        (ClusteringPhenotyper(method="gmm"), InputError, "gaussian_mixture"),
        (ClusteringPhenotyper(reduction="kpca"), InputError, "kernel_pca"),
        (ClusteringPhenotyper(n_groups=1), InputError, "n_groups"),
        (ClusteringPhenotyper(n_groups=601), InputError, "600 different rows"),
        (SupervisedPhenotyper(Cox()), UnsupportedError, "no latent groups"),
    ],
)
def test_bad_options_are_named(phenotyper, error, message):
    with pytest.raises(error, match=message):
        phenotyper.fit(TRAIN.X, TRAIN.y)


def test_purity_agrees_with_lifelines_curves_under_scikit_survivals_score():
    def reference(scored, groups, train_groups, times):
        curves = {
            group: KaplanMeierFitter().fit(own["time"], own["event"]).predict(times).to_numpy()
            for group in np.unique(train_groups)
            for own in [TRAIN.y[train_groups == group]]
        }
        return brier_score(scored, scored, np.array([curves[group] for group in groups]), times)[1]

    inside = TEST.y["time"] < TRAIN.y["time"].max()
    test, test_groups = TEST.y[inside], TEST.group[inside]
    table = phenotype_purity(TRAIN.y, TRAIN.group, [1.0, 0.3], held_out=(test, test_groups))
    table = table.set_index(["sample", "measure", "time"]).sort_index()
    for sample, y, groups in (("in sample", TRAIN.y, TRAIN.group), ("held out", test, test_groups)):
        for column, keep in (("grouped", 1), ("no_grouping", 0)):
            scores, grid = table.loc[sample, column], np.linspace(y["time"].min(), 1, 300)
            expected = reference(y, keep * groups, keep * TRAIN.group, np.array([0.3, 1.0]))
            np.testing.assert_allclose(scores["instantaneous"], expected, atol=1e-10)
            area = np.trapezoid(reference(y, keep * groups, keep * TRAIN.group, grid), grid)
            assert scores["integrated", 1.0] == pytest.approx(area, abs=5e-4)


@pytest.mark.filterwarnings("ignore:Follow-up ends")
def test_random_groups_look_pure_in_sample_only():
    generator = np.random.default_rng(0)
    train, test = generator.integers(60, size=600), generator.integers(60, size=300)
    table = phenotype_purity(TRAIN.y, train, [1], held_out=(TEST.y, test))
    assert list(table.grouped < table.no_grouping) == list(table["sample"] == "in sample")


def test_purity_says_where_a_group_has_no_curve():
    y = outcomes("1e 2c 3e 6e 7c")
    with pytest.warns(RuntimeWarning, match='ends before 4 in 1 of 2 groups, such as "a"'):
        phenotype_purity(y, list("aabbb"), [4])
    with pytest.warns(RuntimeWarning, match='4 held-out patients.*"c"'):
        table = phenotype_purity(y, list("bbbbb"), [4], held_out=(y, list("bcccc")))
    np.testing.assert_allclose(table.grouped, table.no_grouping)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"times": [3]}, UndefinedError, "followed beyond 3"),
        ({"times": [0]}, InputError, "above 0"),
        ({"groups": [0, 1]}, InputError, "3 rows, but groups has 2"),
        ({"groups": ["a", None, "b"]}, InputError, "missing in 1 rows"),
        ({"groups": np.eye(3)}, InputError, "one label per patient"),
        ({"groups": [0.2, 0.7, 0.1]}, InputError, "not probabilities"),
        ({"held_out": outcomes("1e 3e")}, InputError, "the pair"),
        ({"held_out": (outcomes("1e 3e"), ["a", "b"])}, InputError, "shares no label"),
        ({"held_out": (outcomes("1e 1c"), [0, 1])}, UndefinedError, "nobody in held_out"),
    ],
)
def test_purity_refuses(change, error, message):
    with pytest.raises(error, match=message):
        phenotype_purity(**{"y": outcomes("1e 2e 3e"), "groups": [0, 1, 1], "times": [2]} | change)


def test_the_description_of_a_small_cohort():
    X = pd.DataFrame({"age": [50, 60, np.nan, 80, 90], "sex": ["f", "m", "f", None, "f"]}, index=[9] * 5)
    table = describe_phenotypes(X, outcomes("1e 2c 4e 1c 2c"), [0, 0, 0, 1, 1], [3])
    expected = {
        ("outcome", "patients"): [5, 3, 2],
        ("outcome", "events"): [2, 2, 0],
        ("outcome", "median time"): [4, 4, np.nan],
        ("outcome", "survival at 3"): [0.8, 2 / 3, np.nan],
        ("age", "mean"): [70, 55, 85],
        ("age", "sd"): np.sqrt([1000 / 3, 50, 50]),
        ("age", "missing"): [0.2, 1 / 3, 0],
        ("sex", "share f"): [0.75, 2 / 3, 1],
        ("sex", "share m"): [0.25, 1 / 3, 0],
        ("sex", "missing"): [0.2, 0, 0.5],
    }
    assert (list(table.columns), list(table.index)) == (["All", "Group 0", "Group 1"], list(expected))
    np.testing.assert_allclose(table, list(expected.values()))


def test_the_plot_has_each_curve_and_keeps_names_as_text(tmp_path):
    figure = plot_phenotypes(outcomes("1e 2c 4e 1c 2c"), ["$a^$"] * 3 + ["_b"] * 2)
    figure.savefig(tmp_path / "curves.svg")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["$a^$", "_b", "No grouping"]
    for line, expected in zip(
        figure.axes[0].lines, ([1, 2 / 3, 2 / 3, 0], [1, 1], [1, 0.8, 0.8, 0]), strict=True
    ):
        np.testing.assert_allclose(line.get_ydata(), expected)
