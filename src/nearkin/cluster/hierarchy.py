"""Hierarchical clustering: one tree over all the rows, which can be cut anywhere."""

from collections.abc import Callable
from itertools import count
from numbers import Real
from typing import Any, Self

import numpy as np
lazy from matplotlib.figure import Figure

from nearkin.cluster.base import Clusterer, Destination, checked_count, chosen_count
from nearkin.cluster.choosing import JUDGED_ROWS, choose
from nearkin.cluster.description import Description, describe
from nearkin.cluster.linkage import CENTROID_LINKAGES, LINKAGES, linkage_matrix
from nearkin.cluster.tree import Tree
from nearkin.metrics.inputs import is_sparse
from nearkin.runtime.errors import InputError, suggestion
from nearkin.tables.members import sample_rows
from nearkin.tables.threads import within_n_jobs


class Hierarchy(Clusterer):
    """Build a dendrogram, and cut it into clusters. A new row joins the cluster of its nearest row.

    Parameters
    ----------
    linkage : "ward", "average", "complete", "single", "weighted", "centroid", "median" or "divisive"
        Ward, centroid and median linkage need Euclidean distance.
    metric : str or callable
        Any that `Index` takes, or "precomputed" if `X` is a matrix of distances, square or condensed.
    n_clusters : int or "auto"
        The cut behind `labels_`. `cut` makes others.
    height : float
        Cut at this height instead.

    The rest are as for `KMeans`.
    """

    kind = "Hierarchy"
    learned = ("linkage_matrix_",)

    def __init__(
        self,
        linkage: str = "ward",
        *,
        metric: str | Callable[..., float] = "euclidean",
        p: float | None = None,
        scale: str | None = "auto",
        n_clusters: int | str = "auto",
        height: float | None = None,
        feature_weights: Any = None,
        ids: Any = "auto",
        features: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.linkage, self.metric, self.p, self.scale = linkage, metric, p, scale
        self.n_clusters, self.height, self.feature_weights = n_clusters, height, feature_weights
        self.ids, self.features, self.decimal, self.day_first = ids, features, decimal, day_first
        self.random_state, self.n_jobs = random_state, n_jobs

    @within_n_jobs
    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a raw table, an array, a sparse matrix, or a list of strings or sets."""
        self._check_options(X)
        subjects, rng = self._read(X), self._rng()
        wanted, choice = self._wanted(len(subjects)), None
        if self.height is not None:
            _check_height(self.height, wanted)
        matrix = linkage_matrix(subjects.distances, self.linkage)
        tree = Tree(matrix)
        if self.height is not None:
            wanted = tree.count_at(self.height)
        elif wanted is None:
            rows = sample_rows(len(subjects), JUDGED_ROWS, rng)
            choice = choose(subjects.distances, rows, lambda _: (tree.cut(k, rows) for k in count(2)), rng)
            wanted = chosen_count(choice)
        self.linkage_matrix_, self._tree = matrix, tree
        return self._hold(subjects, tree.cut(wanted), choice)

    @property
    def tree_(self) -> Tree:
        """The linkage matrix as nodes, with the rows from left to right in `leaves`."""
        return self.subjects_ and self._tree  # type: ignore[return-value]

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> np.ndarray:
        """Labels for exactly `n_clusters`, or for the merges up to `height`. The model does not change."""
        return self.tree_.cut(self._count(n_clusters, height))

    @within_n_jobs
    def describe(self, n_clusters: int | None = None, *, height: float | None = None) -> Description:
        """Each cluster's size, members, most typical member and traits, for the model's cut or another."""
        is_own = n_clusters is None and height is None
        return describe(self.subjects_, self.cut(n_clusters, height=height), self.choice_ if is_own else None)

    def newick(self) -> str:
        """The tree in the Newick format, with the rows' names or numbers."""
        return self.tree_.newick(self.subjects_.names.tolist())

    def outline(self, lines: int = 24, width: int = 40) -> str:
        """The top of the dendrogram as text, with at most `lines` branches."""
        from nearkin.report.outline import outline

        return outline(self.tree_, self.subjects_.names, self.n_clusters_, lines, width)

    def plot(
        self, path: Destination | None = None, n_clusters: int | None = None, *, height: float | None = None
    ) -> Figure:
        """The dendrogram, with its clusters in colour. With a `path`, it is saved too."""
        from nearkin.report.dendrogram import dendrogram

        return dendrogram(self, self._count(n_clusters, height), path)

    def heatmap(
        self, path: Destination | None = None, n_clusters: int | None = None, *, height: float | None = None
    ) -> Figure:
        """The table's numbers in colour, with the rows in the tree's order and like columns together."""
        from nearkin.report.heatmap import heatmap

        return heatmap(self, self._count(n_clusters, height), path)

    def settings(self) -> dict[str, Any]:
        return {"linkage": self.linkage, **super().settings()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        model._tree = Tree(model.linkage_matrix_)
        return model

    def _check_options(self, X: Any) -> None:
        if self.linkage not in LINKAGES:
            raise InputError(f"linkage is {self.linkage!r}. {suggestion(self.linkage, LINKAGES)}")
        if self.linkage in CENTROID_LINKAGES and (self.metric != "euclidean" or is_sparse(X)):
            given = "sparse input" if self.metric == "euclidean" else f"the metric {self.metric!r}"
            raise InputError(
                f"The linkage {self.linkage!r} takes means, so it needs Euclidean distance between dense "
                f"rows, not {given}. Use the linkage 'average' or 'complete'."
            )

    def _count(self, n_clusters: int | None, height: float | None) -> int:
        tree = self.tree_
        if height is None:
            return self.n_clusters_ if n_clusters is None else checked_count(n_clusters, tree.n_leaves)
        _check_height(height, n_clusters)
        return tree.count_at(height)

    def _takes_sparse(self) -> bool:
        return self.linkage not in CENTROID_LINKAGES

    def _assign(self, points: Any) -> np.ndarray:
        return self.labels_[self.subjects_.distances.nearest(points)[1]]


def _check_height(height: Any, n_clusters: int | None) -> None:
    if n_clusters is not None:
        raise InputError("A cut is given by a number of clusters or by a height. Leave one out.")
    if not isinstance(height, Real) or not float(height) >= 0:
        raise InputError(f"The height is {height!r}. Give a distance, 0 or more.")
