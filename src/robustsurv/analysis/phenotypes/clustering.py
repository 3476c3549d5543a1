"""Groups of patients with like features, found without their outcomes."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy.special import softmax
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import FunctionTransformer

from robustsurv.analysis.phenotypes.base import Phenotyper
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError
from robustsurv.models.options import check_choice, check_number
from robustsurv.outcomes import Array

_STARTS = 5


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


_REDUCTIONS = {
    "pca": lambda dimensions, seed: PCA(dimensions, random_state=seed),
    "kernel_pca": lambda dimensions, seed: KernelPCA(dimensions, kernel="rbf", random_state=seed),
    None: lambda dimensions, seed: FunctionTransformer(),
}
_METHODS = {
    "kmeans": lambda groups, seed: _KMeans(groups, n_init=_STARTS, random_state=seed),
    "gaussian_mixture": lambda groups, seed: GaussianMixture(
        groups, covariance_type="diag", n_init=_STARTS, max_iter=500, random_state=seed
    ),
    "hierarchical": lambda groups, seed: _Ward(groups),
}
# These hold a number for each pair of rows.
_QUADRATIC = ("kernel_pca", "hierarchical")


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
