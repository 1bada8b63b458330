import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy as scipy_tree
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

import nearkin as nk
from nearkin.cluster import distances
from nearkin.cluster.linkage import boxes

AGGLOMERATIVE = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
R = np.random.default_rng


def matrix(X, linkage, **options):
    return nk.Hierarchy(linkage, n_clusters=1, **{"scale": None} | options).fit(X).linkage_matrix_


def assert_same_tree(ours, theirs):
    assert_array_equal(ours[:, [0, 1, 3]], theirs[:, [0, 1, 3]])
    assert_allclose(ours[:, 2], theirs[:, 2], rtol=1e-9)


def awkward(name):
    rng = R(0)
    normal = rng.normal(size=(900, 5))
    return {
        "two rows": normal[:2],
        "few": normal[:40],
        "normal": normal,
        "wide": rng.normal(size=(700, 8)) @ rng.normal(size=(8, 131)),
        "heavy tails": rng.standard_cauchy((900, 3)),
        "tight groups": normal * 1e-5 + rng.normal(size=(6, 5)).repeat(150, axis=0),
        "a chain": np.cumsum(1.01 ** np.arange(800))[:, None],
    }[name]


@pytest.mark.parametrize("linkage", AGGLOMERATIVE)
@pytest.mark.parametrize(
    "name", ["two rows", "few", "normal", "wide", "heavy tails", "tight groups", "a chain"]
)
def test_equals_scipy(linkage, name):
    X = awkward(name)
    assert_same_tree(matrix(X, linkage), scipy_tree.linkage(X, linkage))


@pytest.mark.parametrize("linkage", ["single", "complete", "average"])
@pytest.mark.parametrize("metric", ["manhattan", "cosine", "correlation", "mahalanobis"])
def test_other_metrics(linkage, metric):
    X = R(1).normal(size=(450, 6))
    theirs = scipy_tree.linkage(pdist(X, {"manhattan": "cityblock"}.get(metric, metric)), linkage)
    assert_same_tree(matrix(X, linkage, metric=metric), theirs)


@pytest.mark.parametrize("linkage", ["single", "average", "divisive"])
def test_every_way_to_give_distances_agrees(linkage):
    X = R(2).normal(size=(30, 4))
    expected = matrix(X, linkage)
    assert_same_tree(matrix(pdist(X), linkage, metric="precomputed"), expected)
    assert_same_tree(matrix(squareform(pdist(X)), linkage, metric="precomputed"), expected)
    assert_same_tree(matrix(X, linkage, metric=lambda a, b: np.linalg.norm(a - b)), expected)
    assert_same_tree(matrix(csr_array(X), linkage), expected)


@pytest.mark.parametrize("linkage", ["ward", "single", "average", "centroid"])
@pytest.mark.parametrize(("offset", "factor"), [(1.7e9, 1), (0, 1e160), (0, 1e-170)])
def test_offsets_and_magnitudes_change_nothing(linkage, offset, factor):
    X = R(3).integers(0, 2**20, (700, 3)) / 2**10
    ours = matrix(X * factor + offset, linkage)
    assert_same_tree(ours / [1, 1, factor, 1], scipy_tree.linkage(X, linkage))


@pytest.mark.parametrize("linkage", AGGLOMERATIVE)
def test_repeated_rows_weigh_as_many(linkage):
    X = R(4).normal(size=(30, 3))[R(5).integers(0, 30, 600)]
    ours, theirs = matrix(X, linkage), scipy_tree.linkage(X, linkage)
    assert_allclose(scipy_tree.cophenet(ours), scipy_tree.cophenet(theirs), atol=1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "jaccard"])
def test_single_linkage_with_ties(metric):
    X = R(6).integers(0, 2, (700, 14)).astype(float)
    table = pdist(X, metric) * (14 if metric == "hamming" else 1)
    expected = scipy_tree.cophenet(scipy_tree.linkage(table, "single"))
    assert_allclose(scipy_tree.cophenet(matrix(X, "single", metric=metric)), expected)


def test_single_linkage_of_words():
    from rapidfuzz.distance import Levenshtein

    words = ["".join(R(i).choice(list("abcde"), 3 + i % 6)) for i in range(450)]
    table = [Levenshtein.distance(a, b) for i, a in enumerate(words) for b in words[i + 1 :]]
    expected = scipy_tree.cophenet(scipy_tree.linkage(table, "single"))
    assert_array_equal(scipy_tree.cophenet(matrix(words, "single", metric="edit")), expected)


def test_ward_on_a_lattice_is_valid_and_accounts_for_all_the_variance():
    X = np.indices((35, 35)).reshape(2, -1).T.astype(float)
    ours = matrix(X, "ward")
    assert scipy_tree.is_valid_linkage(ours) and scipy_tree.is_monotonic(ours)
    assert (ours[:, 2] ** 2).sum() / 2 == pytest.approx(((X - X.mean(axis=0)) ** 2).sum())


@pytest.mark.parametrize("linkage", ["ward", "single", "average"])
def test_threads_change_nothing(linkage):
    X = R(7).integers(0, 12, (1500, 3)).astype(float)
    assert_array_equal(matrix(X, linkage, n_jobs=1), matrix(X, linkage, n_jobs=2))


def plain_diana(table):
    """The height at which each pair is parted."""
    parted, waiting = np.zeros_like(table), [list(range(len(table)))]
    while waiting:
        rest = waiting.pop()
        diameter, splinter = max(table[a, b] for a in rest for b in rest), []
        while len(rest) > 1:
            pull = {
                a: table[a, rest].sum() / (len(rest) - 1) - (table[a, splinter].mean() if splinter else 0)
                for a in rest
            }
            mover = max(pull, key=pull.get)
            if pull[mover] <= 0:
                break
            splinter.append(mover)
            rest.remove(mover)
        parted[np.ix_(rest, splinter)] = parted[np.ix_(splinter, rest)] = diameter
        waiting += [part for part in (rest, splinter) if len(part) > 1]
    return squareform(parted)


@pytest.mark.parametrize("columns", [1, 3, 200])
def test_divisive_equals_a_plain_implementation(columns):
    X = R(columns).standard_t(3, size=(90, columns))
    ours = matrix(X, "divisive")
    assert scipy_tree.is_valid_linkage(ours) and scipy_tree.is_monotonic(ours)
    assert_allclose(scipy_tree.cophenet(ours), plain_diana(squareform(pdist(X))))


@pytest.mark.parametrize("linkage", ["average", "divisive"])
def test_a_matrix_that_will_not_fit_is_refused_before_any_work(linkage, monkeypatch):
    monkeypatch.setattr(distances, "free_memory", lambda: 2e9)
    with pytest.raises(ValueError, match=r"100,000 rows take [48]0.0 GB.*2.0 GB free.*'ward' or 'single'"):
        matrix(R(0).normal(size=(100_000, 2)), linkage)


@pytest.fixture
def boxed(monkeypatch):
    monkeypatch.setattr(boxes, "FEWEST_ROWS", 0)


@pytest.mark.parametrize("linkage", ["single", "ward"])
@pytest.mark.parametrize("name", ["normal", "heavy tails", "tight groups", "a chain"])
@pytest.mark.parametrize("factor", [1, 2.0**530, 2.0**-560])
def test_boxes_give_scipys_tree(boxed, linkage, name, factor):
    X = awkward(name)
    assert_same_tree(matrix(X * factor, linkage) / [1, 1, factor, 1], scipy_tree.linkage(X, linkage))


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "mahalanobis", "minkowski", "haversine"])
def test_boxes_serve_other_norms_and_ties(boxed, metric):
    X, options = R(1).integers(0, 60, (1200, 2)), {"p": 2.5} if metric == "minkowski" else {}
    theirs = scipy_tree.linkage(squareform(nk.pairwise(X, metric=metric, **options), checks=False))
    assert_allclose(matrix(X, "single", metric=metric, **options)[:, 2], theirs[:, 2], rtol=1e-9)


def test_boxed_ward_on_a_lattice_accounts_for_all_the_variance(boxed):
    X = R(1).integers(0, 50, (5000, 2))
    one, two = (matrix(X, "ward", n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(np.square(one[:, 2]).sum() / 2, np.square(X - X.mean(axis=0)).sum())


@pytest.mark.parametrize("linkage", ["ward", "centroid", "median"])
@pytest.mark.parametrize("factor", [1e160, 1e-170])
def test_magnitudes_change_nothing_for_few_rows(linkage, factor):
    X = R(3).normal(size=(60, 3))
    assert_same_tree(matrix(X * factor, linkage) / [1, 1, factor, 1], scipy_tree.linkage(X, linkage))
