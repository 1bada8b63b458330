"""Every search method against an oracle, and against each other bit for bit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import Index
from nearkin.search import pairwise
from tests.oracles import NUMBERS, SUITES, R, assert_nearest, assert_same, true_distances, words

SHAPES = [(1, 1), (2, 3), (33, 1), (65, 8), (700, 2), (1100, 9), (300, 31), (600, 67)]


def methods_for(metric, columns):
    methods = ["auto", "sort", "exhaustive", "screen", "bytes", "cells"] + ["tree"] * (columns <= 32)
    return methods + ["components"] * (columns >= 64 and metric != "manhattan")


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_methods_agree_with_cdist_on_awkward_data(metric, kind):
    rng = R(0)
    for n, d in SHAPES:
        data = NUMBERS[kind](rng, n + 22, d)
        rows, queries = data[11:-11], np.vstack([data[:14], data[-11:], data[:2] * -50 + 3])
        truth = true_distances(queries, rows, metric)
        for k in {1, min(n, 17), int(rng.integers(1, n + 1))}:
            answers = [
                Index(rows, metric, method=method).search(queries, k) for method in methods_for(metric, d)
            ]
            assert_nearest(answers[0], truth, atol=1e-12 * (metric == "cosine"))
            for answer in answers[1:]:
                assert_same(answer, answers[0])


@pytest.mark.parametrize("suite", SUITES)
def test_each_metric_agrees_with_its_oracle(suite):
    metric, options, methods, make = SUITES[suite]
    rows, queries = make(R(1), 300), make(R(2), 27)
    truth = true_distances(queries, rows, metric, **options)
    table = pairwise(queries, rows, metric, **options)
    assert_allclose(table, truth, rtol=1e-11, atol=1e-12)
    for method in methods:
        index = Index(rows, metric, method=method, **options)
        for k in (1, 10, 300):
            found = index.search(queries, k)
            assert_array_equal(found.rows, table.argsort(kind="stable")[:, :k], err_msg=method)
            assert_array_equal(found.distances, np.sort(table)[:, :k], err_msg=method)


@pytest.mark.parametrize("suite", SUITES)
def test_the_screen_keeps_a_row_that_lies_exactly_on_the_radius(suite):
    """Each query's radius is the distance to one row, which a bound even slightly too high would lose."""
    metric, options, methods, make = SUITES[suite]
    rows, queries = make(R(3), 200), make(R(4), 150)
    table = pairwise(queries, rows, metric, **options)
    radii = np.sort(table)[np.arange(150), R(5).integers(0, 200, 150) // R(6).choice([1, 20], 150)]
    for method in methods:
        matches = Index(rows, metric, method=method, **options).within(queries, radii)
        for found, line, radius in zip(matches, table, radii, strict=True):
            assert_array_equal(
                found.rows, line.argsort(kind="stable")[: (line <= radius).sum()], err_msg=method
            )


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize(
    ("metric", "method"),
    [(metric, method) for metric in ("euclidean", "manhattan", "cosine") for method in ("screen", "bytes")]
    + [("euclidean", "components"), ("cosine", "components")],
)
def test_the_screen_never_discards_a_true_neighbour(metric, method, kind):
    data = NUMBERS[kind](R(7), 1200, 70 if method == "components" else 3)
    rows, queries = data[:900], np.vstack([data[800:], data[:50] * 1.7, data[:50] * -1e4])
    expected = Index(rows, metric, method="exhaustive").search(queries, 3)
    matches = Index(rows, metric, method=method).within(queries, expected.distances[:, -1], k=3)
    assert_array_equal(matches.rows, expected.rows.ravel())


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("factor", [2.0**-1000, 2.0**-530, 2.0**520, 2.0**1000])
def test_magnitude_changes_nothing(metric, factor):
    rows = R(0).integers(-9, 9, (400, 3)).astype(float)
    expected = Index(rows, metric).search(k=6)
    for method in methods_for(metric, 3):
        found = Index(rows * factor, metric, method=method).search(k=6)
        assert_same(found, expected._replace(distances=expected.distances * factor))


@pytest.mark.parametrize("method", methods_for("euclidean", 4))
def test_weights_multiply_the_gaps_and_not_the_offset(method):
    gaps, weights = R(0).integers(0, 9, (500, 4)), np.array([0.1, 0, 3, 1e-3])
    found = Index(1.7e9 + gaps, feature_weights=weights, method=method).search(1.7e9 + gaps[:40], 8)
    assert_nearest(found, true_distances(gaps[:40] * weights, gaps * weights, "euclidean"), atol=1e-14)


@pytest.mark.parametrize("kind", [np.float32, np.uint8])
def test_narrow_types_give_the_answers_of_float64(kind):
    rows = R(0).integers(0, 256, (600, 5))
    expected = Index(rows.astype(float)).search(k=5)
    for method in ("exhaustive", "screen", "tree"):
        assert_same(Index(rows.astype(kind), method=method).search(k=5), expected)


@pytest.mark.parametrize(("n", "d"), [(70_000, 2), (40_000, 12), (9_000, 200)])
def test_threads_and_batches_change_nothing_on_large_inputs(n, d):
    rows = np.rint(4 * NUMBERS["low rank"](R(0), n, d))
    queries = rows[:5_000] + R(1).integers(0, 2, (5_000, d))
    found = Index(rows).search(queries, 12)
    truth = true_distances(queries[:25], rows, "euclidean")
    assert_array_equal(found.rows[:25], truth.argsort(kind="stable")[:, :12])
    assert_same(Index(rows, n_jobs=1).search(queries, 12), found)
    index = Index(rows, n_jobs=3)
    for start, stop in [(0, 1), (1, 6), *((i, i + 1) for i in range(6, 70)), (70, 400)]:
        assert_array_equal(index.search(queries[start:stop], 12).rows, found.rows[start:stop])


@pytest.mark.parametrize("kind", ["normal", "sorted", "ties"])
def test_a_guessed_radius_that_falls_short_is_made_good(kind):
    rows = NUMBERS[kind](R(0), 6000, 7)
    where = np.arange(6000) % 9 > 0
    expected = Index(rows, method="sort").search(rows[::15], 90, where=where)
    assert_same(Index(rows, method="screen").search(rows[::15], 90, where=where), expected)


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_measuring_the_lowest_scores_first_changes_nothing(metric, kind):
    """Wide rows and a batch of queries: with rows that end before the opening blocks do, and after."""
    for n in (70, 2300):
        data = NUMBERS[kind](R(8), n + 30, 50)
        rows, queries = data[:n], np.vstack([data[-65:], data[:6] * -50])
        screened, expected = (Index(rows, metric, method=method) for method in ("screen", "exhaustive"))
        for k, where in [(1, None), (5, np.arange(n) % 3 > 0), (16, None)]:
            assert_same(screened.search(queries, k, where=where), expected.search(queries, k, where=where))
        if n < 100:
            assert_same(screened.search(k=3), expected.search(k=3))


@pytest.mark.parametrize("kind", ["normal", "ties", "duplicates", "sorted", "outliers"])
@pytest.mark.parametrize("method", ["exhaustive", "sort", "screen", "cells", "tree"])
def test_long_lists_are_piled_up_without_losing_their_order(kind, method):
    data = NUMBERS[kind](R(8), 5040, 4)
    rows, queries = data[40:], data[:40]
    index, table = Index(rows[:4000], method=method), pairwise(queries, rows)
    index.add(rows[4000:])
    for k, some in ((256, slice(None)), (601, slice(None)), (601, slice(2)), (4999, slice(5))):
        found = index.search(queries[some], k)
        assert_array_equal(found.rows, table[some].argsort(kind="stable")[:, :k])
        assert_array_equal(found.distances, np.sort(table[some])[:, :k])


def test_a_few_long_strings_among_short_ones():
    rows = [*words(R(9), 400), "a" * 126, "a" * 130, "a" * 300, "ab" * 200, "b" * 129 + "a" * 129]
    queries = ["a" * 128, "a" * 290, "ba" * 200, "b" * 300, "abc"]
    found = Index(rows, "edit", method="screen").search(queries, 3)
    assert_nearest(found, true_distances(queries, rows, "edit"))


@pytest.mark.parametrize("columns", [1, 9, 1024, 1025])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_rows_of_bits_that_differ_anywhere_or_everywhere(metric, columns):
    rows = R(10).random((200, columns)) < R(11).random((200, 1))
    queries = np.vstack([rows[:10], ~rows[:10], np.ones((1, columns), bool)])
    for k in (3, 200):
        found = Index(rows, metric, method="screen").search(queries, k)
        assert_nearest(found, true_distances(queries, rows, metric))
