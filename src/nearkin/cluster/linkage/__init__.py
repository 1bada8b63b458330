"""Building a hierarchy. Each method lists merges of clusters, naming a cluster by any one of its rows."""

import numpy as np

from nearkin.cluster.distances import Distances, Measured
from nearkin.cluster.linkage.divisive import divide
from nearkin.cluster.linkage.merges import Merges, merge_copies, to_linkage_matrix
from nearkin.cluster.linkage.merging import (
    CENTROID_LINKAGES,
    MATRIX_LINKAGES,
    merge_by_centroids,
    merge_by_matrix,
)
from nearkin.cluster.linkage.single import spanning_tree
from nearkin.cluster.linkage.ward import merge_by_ward

LINKAGES = ("ward", "average", "complete", "single", "weighted", "centroid", "median", "divisive")
FEW_ROWS = 500
__all__ = ["CENTROID_LINKAGES", "LINKAGES", "linkage_matrix"]


def linkage_matrix(distances: Distances, linkage: str) -> np.ndarray:
    """In SciPy's format. The centroid linkages need Euclidean distance between dense rows."""
    if linkage == "divisive":
        return to_linkage_matrix(divide(distances).ascending())
    copies, rows, sizes = merge_copies(distances)
    if len(rows) == 1:
        merges = Merges.joined([])
    elif linkage in MATRIX_LINKAGES or _is_matrix_cheap(distances, len(rows), linkage):
        merges = merge_by_matrix(distances, rows, sizes, linkage)
    elif linkage == "single":
        merges = spanning_tree(distances, rows)
    else:
        assert isinstance(distances, Measured)
        centroids = distances.points.take(rows).placed()
        # An offset would cost the means digits.
        centroids -= np.median(centroids[:: len(rows) // 512 + 1], axis=0)
        if linkage == "ward":
            merges = merge_by_ward(centroids, sizes, distances.n_jobs)
        else:
            merges = merge_by_centroids(centroids, sizes, linkage)
    merges = Merges.joined([copies, merges.renamed(rows)])
    # Centroid and median linkage can merge lower than they did before, so their order must stand.
    return to_linkage_matrix(merges if linkage in ("centroid", "median") else merges.ascending())


def _is_matrix_cheap(distances: Distances, n_rows: int, linkage: str) -> bool:
    """Whether it is small, or takes no more room than a few copies of the rows."""
    rows_a_column = 16 if linkage in ("centroid", "median") else 2  # The others have a screen instead.
    is_wide = isinstance(distances, Measured) and n_rows <= rows_a_column * distances.points.row_length
    return n_rows <= FEW_ROWS or is_wide
