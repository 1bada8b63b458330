import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from tests.oracles import R


def people(rng, n, gaps=0.2):
    def holed(values):
        return [None if rng.random() < gaps else value for value in values.tolist()]

    return {
        "age": holed(rng.integers(18, 80, n)),
        "town": holed(rng.choice(["Oslo", "Lima", "Pune"], n)),
        "income": holed(rng.lognormal(10, 1, n)),
        "member": holed(rng.random(n) < 0.5),
    }


def plain_gower(queries, rows, weights):
    def part(name, a, b):
        if name in ("town", "member"):
            return a != b
        known = [value for value in rows[name] if value is not None]
        return min(abs(a - b) / (max(known) - min(known)), 1)

    def between(i, j):
        both = [name for name in rows if queries[name][i] is not None and rows[name][j] is not None]
        total = sum(weights.get(name, 1) * part(name, queries[name][i], rows[name][j]) for name in both)
        return total / sum(weights.get(name, 1) for name in both) if both else 1

    return np.array([[between(i, j) for j in range(len(rows["age"]))] for i in range(len(queries["age"]))])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("weights", [{}, {"town": 3, "age": 0.5}])
def test_gower_follows_its_definition(frame, weights):
    rows, queries = people(R(0), 70), people(R(1), 25, gaps=0.4)
    table = nk.pairwise(frame(queries), frame(rows), "gower", feature_weights=weights)
    assert_allclose(table, plain_gower(queries, rows, weights), atol=1e-14)
    found = nk.Index(frame(rows), "gower", feature_weights=weights).search(frame(queries), 6)
    assert_array_equal(found.rows, table.argsort(kind="stable")[:, :6])


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_gaps_break_two_axioms(gaps):
    table = nk.pairwise(pl.DataFrame(people(R(0), 60, gaps)), metric="gower")
    assert (table >= 0).all() and (table == table.T).all()
    identity = (table + np.eye(60) > 0).all()
    triangle = (table[:, None, :] <= table[:, :, None] + table[None, :, :] + 1e-12).all()
    assert identity == triangle == (gaps == 0)


def test_added_categories_stay_distinct_after_saving(tmp_path):
    index = nk.Index(pl.DataFrame({"town": ["Oslo", "Lima", "Oslo"], "age": [20, 40, 30]}), "gower")
    index.add(pl.DataFrame({"age": [20, 20], "town": ["Pune", "Kobe"]}))
    index.remove([2])
    index.save(tmp_path / "index.kin")
    found = nk.load(tmp_path / "index.kin").search({"town": " kobe", "age": "20"}, k=4)
    assert (found.rows.tolist(), found.distances.tolist()) == ([[4, 0, 3, 1]], [[0, 0.5, 0.5, 1]])


def test_gaps_in_an_array_are_skipped():
    assert nk.pairwise([[0, np.nan], [4, 1], [np.nan, 3]], metric="gower")[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize("gaps", [0, 0.003, 0.3])
def test_the_screen_loses_no_neighbour(gaps):
    rows, queries = pl.DataFrame(people(R(0), 600, gaps)), pl.DataFrame(people(R(1), 200, 0.15))
    queries = queries.with_columns(pl.col("income") * 3, pl.col("town").replace("Oslo", "Kobe"))
    table = nk.pairwise(queries, rows, "gower", feature_weights={"age": 0.1})
    found = nk.Index(rows, "gower", feature_weights={"age": 0.1}, method="screen").search(queries, 4)
    assert_array_equal(found.rows, table.argsort(kind="stable")[:, :4])
