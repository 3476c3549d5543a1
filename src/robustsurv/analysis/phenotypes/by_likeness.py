"""Groups of patients by a few named columns, by like features, or by like outcomes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from robustsurv.analysis.phenotypes.groups import Phenotyper
from robustsurv.data.columns import as_frame, is_numeric, labels, numbers
from robustsurv.data.new_rows import UnseenCategoryWarning
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError, UnsupportedError, unknown
from robustsurv.models.dcm import DeepCoxMixtures
from robustsurv.models.mixture import MixtureModel
from robustsurv.models.options import check_choice, check_number
from robustsurv.outcomes import Array, as_times

OTHER = "other"
_STARTS = 5
_REDUCTIONS = {
    "pca": lambda dimensions, seed: PCA(dimensions, random_state=seed),
    "kernel_pca": lambda dimensions, seed: KernelPCA(dimensions, kernel="rbf", random_state=seed),
    None: lambda dimensions, seed: FunctionTransformer(),
}
# These hold a number for each pair of rows.
_QUADRATIC = ("kernel_pca", "hierarchical")


@dataclass(repr=False, eq=False)
class IntersectionalPhenotyper(Phenotyper):
    """One group per combination in the training rows, with a label such as ``"age > 65, stage = II"``.

    A missing value is a level of its own. A new patient whose combination is unknown goes to the last
    group, ``"other"``, with an `UnseenCategoryWarning`.

    Args:
        columns: Numbers are cut into bins, unless they have only two values. Categories keep their levels.
        quantiles: Where the training rows' numbers are cut. A bin holds its upper end.

    Attributes:
        cuts_: The cuts of each binned column, in its own unit.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.analysis import IntersectionalPhenotyper
        >>> X = pd.DataFrame({"age": [40, 50, 60, 70], "sex": ["f", "f", "f", "m"]})
        >>> IntersectionalPhenotyper(["age", "sex"]).fit(X).classes_.tolist()
        ['age <= 50, sex = f', 'age > 50, sex = f', 'age > 50, sex = m', 'other']
    """

    columns: Sequence[str]
    quantiles: Sequence[float] = (0.5,)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the cuts, and the combinations that occur.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            y: Ignored.

        Returns:
            The phenotyper itself, fitted.
        """
        quantiles = as_times(self.quantiles, "IntersectionalPhenotyper: quantiles")
        if (quantiles > 1).any() or not (inner := quantiles[(quantiles > 0) & (quantiles < 1)]).size:
            raise InputError(
                f"IntersectionalPhenotyper: quantiles must lie between 0 and 1, such as (0.25, 0.75), "
                f"not {self.quantiles!r}."
            )
        frame = self._select(X)
        self.cuts_: dict[str, Array] = {}
        for name, column in frame.items():
            if is_numeric(column) and column.nunique() > 2:
                values = numbers(column.dropna())
                cuts = np.quantile(values, inner, method="inverted_cdf")
                # A cut at the largest value would part nobody, so it moves to the value below.
                self.cuts_[name] = np.unique(np.minimum(cuts, np.unique(values)[-2]))
        levels = self._levels(frame)
        ordered = _join(levels)[np.lexsort([level.codes for level in reversed(levels)])]
        self.classes_ = np.array([*pd.unique(ordered), OTHER], dtype=object)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        return self.classes_[self._positions(X)]

    def _membership(self, X: Any) -> Array:
        return (self._positions(X)[:, None] == np.arange(len(self.classes_))).astype(float)

    def _positions(self, X: Any) -> Array:
        combinations = _join(self._levels(self._select(X)))
        position = pd.Index(self.classes_).get_indexer(combinations)
        if (unseen := position < 0).any():
            warnings.warn(
                f"{unseen.sum()} rows have a combination not seen in training, such as "
                f'"{combinations[unseen][0]}". Their group is "{OTHER}".',
                UnseenCategoryWarning,
                stacklevel=3,
            )
        return position % len(self.classes_)

    def _select(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X)
        names = [self.columns] if isinstance(self.columns, str) else list(map(str, self.columns))
        if not names:
            raise InputError("IntersectionalPhenotyper: columns is empty. Name at least one column of X.")
        for name in names:
            if name not in frame:
                raise InputError(f"IntersectionalPhenotyper: {unknown('column', name, frame.columns)}")
        return frame[list(dict.fromkeys(names))]

    def _levels(self, frame: pd.DataFrame) -> list[pd.Categorical]:
        levels = []
        for name, column in frame.items():
            if name in self.cuts_:
                codes, names = (
                    np.searchsorted(self.cuts_[name], numbers(column)),
                    _bins(name, self.cuts_[name]),
                )
            else:
                codes, seen = pd.factorize(labels(column), sort=True)
                names = [f"{name} = {level}" for level in seen]
            codes = np.where(column.isna(), len(names), codes)
            levels.append(pd.Categorical.from_codes(codes, [*names, f"{name} missing"]))
        return levels


def _join(levels: list[pd.Categorical]) -> Array:
    return np.array([", ".join(row) for row in zip(*levels, strict=True)], dtype=object)


def _bins(name: str, cuts: Array) -> list[str]:
    """With as many digits as it takes to tell the cuts apart."""
    digits = next(digits for digits in count(6) if len({f"{cut:.{digits}g}" for cut in cuts}) == len(cuts))
    ends = [f"{cut:.{digits}g}" for cut in cuts]
    between = [f"{low} < {name} <= {high}" for low, high in pairwise(ends)]
    return [f"{name} <= {ends[0]}", *between, f"{name} > {ends[-1]}"]


class _KMeans(KMeans):
    def predict_proba(self, x: Array) -> Array:
        return softmax(-self.transform(x), axis=1)


class _Ward(AgglomerativeClustering):
    """A tree has no centres. A cluster is as far as its nearest member, so each member keeps its own."""

    def fit(self, x: Array, y: Any = None) -> Self:
        super().fit(x)
        self.members_ = [x[self.labels_ == cluster] for cluster in range(self.n_clusters)]
        return self

    def predict_proba(self, x: Array) -> Array:
        distances = [pairwise_distances_argmin_min(x, members)[1] for members in self.members_]
        return softmax(-np.column_stack(distances), axis=1)


_METHODS = {
    "kmeans": lambda groups, seed: _KMeans(groups, n_init=_STARTS, random_state=seed),
    "gaussian_mixture": lambda groups, seed: GaussianMixture(
        groups, covariance_type="diag", n_init=_STARTS, max_iter=500, random_state=seed
    ),
    "hierarchical": lambda groups, seed: _Ward(groups),
}


@dataclass(kw_only=True, repr=False, eq=False)
class ClusteringPhenotyper(Phenotyper):
    """Encodes and standardises the columns, reduces them, and clusters. Group 0 is the largest.

    Probabilities are the Gaussian mixture's posterior, or else a softmax of minus the distances.

    Kernel PCA and the hierarchy keep the rows that they learn from, so treat a pickle of them as patient
    data.

    Args:
        n_groups: The number of clusters.
        method: ``"gaussian_mixture"``, with diagonal covariances; ``"kmeans"``; or ``"hierarchical"``, with
            Ward's linkage, where a cluster is as far as its nearest member.
        reduction: ``"pca"``, ``"kernel_pca"`` with a Gaussian kernel, or None.
        dimensions: What the reduction keeps, if there are that many encoded columns.
        scale_levels: Whether the levels of a category are standardised too. As 0 and 1 they weigh less.
        max_rows: Kernel PCA and the hierarchy learn from a random sample of at most this many rows, since
            their memory grows with its square. They assign all rows.
        random_state: Seeds everything that is random.

    Example:
        >>> import numpy as np
        >>> from robustsurv.analysis import ClusteringPhenotyper
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> phenotyper = ClusteringPhenotyper(n_groups=2, method="kmeans").fit(cohort.X)
        >>> np.unique(phenotyper.predict(cohort.X))
        array([0, 1])
    """

    n_groups: int = 3
    method: Literal["kmeans", "gaussian_mixture", "hierarchical"] = "gaussian_mixture"
    reduction: Literal["pca", "kernel_pca"] | None = "pca"
    dimensions: int = 8
    scale_levels: bool = True
    max_rows: int = 4000
    random_state: int | None = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the preprocessing, the reduction and the clusters.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            y: Ignored.

        Returns:
            The phenotyper itself, fitted.
        """
        self._check_options()
        self.preprocessor_ = Preprocessor().fit(X)
        if not self.scale_levels:
            divisor = self.preprocessor_.divisor_.copy()
            divisor[len(self.preprocessor_.numeric_) :] = 1
            self.preprocessor_ = self.preprocessor_.with_divisor(divisor)
        x = self.preprocessor_.transform(X)
        if (distinct := len(np.unique(x, axis=0))) < self.n_groups:
            raise InputError(
                f"ClusteringPhenotyper: X has {distinct} different rows, too few for {self.n_groups} groups."
            )
        generator = np.random.default_rng(self.random_state)
        seed, sample = int(generator.integers(2**32)), np.sort(generator.permutation(len(x))[: self.max_rows])
        self.reduction_ = _REDUCTIONS[self.reduction](min(self.dimensions, *x.shape), seed)
        x = self.reduction_.fit(x[sample] if self.reduction in _QUADRATIC else x).transform(x)
        self.clusters_ = _METHODS[self.method](self.n_groups, seed)
        self.clusters_.fit(x[sample] if self.method in _QUADRATIC else x)
        sizes = np.bincount(self.clusters_.predict_proba(x).argmax(1), minlength=self.n_groups)
        self.order_, self.classes_ = np.argsort(-sizes, kind="stable"), np.arange(self.n_groups)
        return self

    def _membership(self, X: Any) -> Array:
        x = self.reduction_.transform(self.preprocessor_.transform(X))
        return self.clusters_.predict_proba(x)[:, self.order_]

    def _check_options(self) -> None:
        check_choice(self, "method", _METHODS)
        if self.reduction is not None:
            check_choice(self, "reduction", [name for name in _REDUCTIONS if name])
        check_number(self, "n_groups", least=2, whole=True)
        check_number(self, "dimensions", least=1, whole=True)
        check_number(self, "max_rows", least=self.n_groups, whole=True)
        check_number(self, "random_state", whole=True, optional=True)


@dataclass(repr=False, eq=False)
class SupervisedPhenotyper(Phenotyper):
    """A mixture's gates, which read the features alone. Group 0 has the lowest mean risk.

    A component that is nobody's likeliest leaves its group empty.

    Args:
        model: A `DeepCoxMixtures` (the default) or `DeepSurvivalMachines`. Its `components` are the groups. A
            copy is fitted, and kept as `model_`.

    Example:
        >>> from robustsurv.analysis import SupervisedPhenotyper
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepSurvivalMachines
        >>> cohort = simulate(200, "mixture")
        >>> phenotyper = SupervisedPhenotyper(DeepSurvivalMachines(components=2, epochs=3))
        >>> phenotyper.fit(cohort.X, cohort.y).predict_proba(cohort.X).shape
        (200, 2)
    """

    model: MixtureModel | None = None

    def fit(self, X: Any, y: Any, **fit_options: Any) -> Self:
        """Fit a copy of the mixture, and order its components by their mean risk.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per
                patient.
            fit_options: For the model's ``fit``: ``sample_weight``, ``groups`` and ``validation``.

        Returns:
            The phenotyper itself, fitted.
        """
        model = DeepCoxMixtures() if self.model is None else self.model
        if not isinstance(model, MixtureModel):
            raise UnsupportedError(
                f"SupervisedPhenotyper: {model!r} has no latent groups. "
                "Pass DeepCoxMixtures() or DeepSurvivalMachines()."
            )
        self.model_ = clone(model).fit(X, y, **fit_options)
        membership = self.model_.predict_groups(X)
        self.order_ = np.argsort(self.model_.predict(X) @ membership / membership.sum(0), kind="stable")
        self.classes_ = np.arange(model.components)
        return self

    def _membership(self, X: Any) -> Array:
        return self.model_.predict_groups(X)[:, self.order_]
