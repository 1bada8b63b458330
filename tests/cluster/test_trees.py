import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster.hierarchy import fcluster, leaves_list
from sklearn.metrics import adjusted_rand_score

import nearkin as nk

X = np.random.default_rng(0).normal(size=(120, 3))


@pytest.mark.parametrize("linkage", ["ward", "single", "average", "divisive"])
def test_cuts_equal_scipys(linkage):
    tree = nk.Hierarchy(linkage, n_clusters=4).fit(X)
    matrix = tree.linkage_matrix_
    assert_array_equal(tree.tree_.leaves, leaves_list(matrix))
    for count in (1, 2, 9, 119):  # SciPy 1.14's "maxclust" misses the finest cuts, so it gets the height.
        assert adjusted_rand_score(tree.cut(count), fcluster(matrix, matrix[-count, 2], "distance")) == 1
    for height in (0, matrix[60, 2], matrix[-3, 2] + 1e-9, np.inf):
        assert adjusted_rand_score(tree.cut(height=height), fcluster(matrix, height, "distance")) == 1
    assert_array_equal(tree.labels_, tree.cut(4))
    assert_array_equal(tree.predict(X + 1e-9), tree.labels_)
    assert len(tree.describe(7)) == 7


def test_tied_heights_still_give_the_count_asked_for():
    tree = nk.Hierarchy("single", n_clusters=3).fit(np.arange(6)[:, None])
    assert set(tree.labels_) == {0, 1, 2}


def test_a_deep_tree_needs_no_recursion(tmp_path):
    tree = nk.Hierarchy("single").fit(np.arange(1500)[:, None] ** 2)
    assert np.bincount(tree.cut(3)).tolist() == [1, 1, 1498]
    tree.plot(tmp_path / "tree.png")
    tree.save(tmp_path / "tree.kin")
    assert nk.load(tmp_path / "tree.kin").newick().count("(") == 1499
    assert "1,477 rows" in tree.outline()


def test_newick():
    table = pl.DataFrame({"name": ["a", "it's (b)", "c_d"], "x": [0.0, 1, 4]})
    tree = nk.Hierarchy("single", scale=None, ids="name").fit(table)
    assert tree.newick() == "('c_d':3,(a:1,'it''s (b)':1):2);"


def test_outline():
    tree = nk.Hierarchy("single", metric="edit", n_clusters=2).fit(["aaaa", "aaab", "cccc"])
    assert tree.outline(width=10).splitlines() == [
        "4        0 [cluster]",
        "┌───────── [0] cccc",
        "└─────┬─── [1] aaaa",
        "      └─── [1] aaab",
    ]


@pytest.mark.parametrize(
    ("cell", "message"), [(1.0, r"'TP53'.* is constant"), (None, r"'TP53'.* has no value for 'c'")]
)
def test_a_gene_without_a_correlation_is_named(cell, message):
    genes = pl.DataFrame(
        {"gene": ["MYC", "TP53", "KRAS"], "a": [1.0, 1, 3], "b": [2.0, 1, 1], "c": [4, cell, 2]}, strict=False
    )
    with pytest.raises(ValueError, match=message):
        nk.Hierarchy("average", metric="correlation").fit(genes)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"linkage": "ward", "metric": "manhattan"}, X, "needs Euclidean distance"),
        ({"linkage": "avrage"}, X, "Did you mean 'average'"),
        ({"metric": "precomputed"}, [[0, 1], [2, 0]], "not symmetric: from row 1 to row 0 is 2"),
        ({"metric": "precomputed"}, [[1, 0.5], [0.5, 1]], "similarities"),
        ({"metric": "precomputed"}, [[0, np.nan], [np.nan, 0]], r"at \(0, 1\) is nan"),
        ({"metric": "precomputed"}, np.zeros((2, 3)), "square"),
        ({"metric": lambda a, b: np.inf}, X[:4], "gave inf"),
        ({"scale": None}, X * 1e307, "too large"),
        ({"n_clusters": 3, "height": 1}, X, "Leave one out"),
        ({"n_clusters": 121}, X, "at most 120"),
        ({"height": -1}, X, "0 or more"),
    ],
)
def test_mistakes(options, data, message):
    with pytest.raises(ValueError, match=message):
        nk.Hierarchy(**{"linkage": "average"} | options).fit(data)
