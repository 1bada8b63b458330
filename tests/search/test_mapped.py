"""An index over a memory map, with the thresholds lowered so that small data counts as large."""

import tracemalloc

import numpy as np
import pytest

import nearkin as nk
from nearkin import Index
from nearkin.search import held
from tests.oracles import NUMBERS, R, assert_nearest, assert_same, true_distances


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(held, "LEAN_BYTES", 1000)
    monkeypatch.setattr(held, "LEAN_SEGMENT_ROWS", 10_000)

    def write(rows):
        np.save(tmp_path / "rows.npy", rows)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    return write


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize("method", ["bytes", "cells"])
def test_answers_are_those_of_an_index_in_memory(mapped, kind, method):
    data = NUMBERS[kind](R(0), 12_100, 7)
    rows, queries = data[100:], data[:100]
    found = Index(mapped(rows), method=method).search(queries)
    assert_same(found, Index(rows).search(queries))
    assert_nearest(found, true_distances(queries, rows, "euclidean"))


@pytest.mark.parametrize("recall", [1, 0.9])
def test_only_a_byte_a_value_is_kept(mapped, recall):
    rows = mapped(R(1).normal(size=(30_000, 100)))
    queries = R(2).normal(size=(600, 100))

    def searched():
        index = Index(rows, recall=recall)
        index.search(queries, where=np.arange(len(rows)) > 0)
        index.search(queries[0])
        return index, index.measured_recall(10, queries)

    searched()  # Compiling keeps memory of its own.
    tracemalloc.start()
    _index, met = searched()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert met >= recall
    assert rows.size < kept < (rows.size + 16 * len(rows)) * (1 if recall == 1 else 1.3)  # Small cells pad.


def test_rows_are_added_removed_and_saved_beside_the_map(mapped, tmp_path):
    rows = R(3).normal(size=(24_000, 7))
    index, plain = Index(source := mapped(rows[:12_000])), Index(rows)
    index.add(rows[12_000:])
    assert all(
        np.shares_memory(part["points"]["values"], source) for part in index.to_state()["segments"][:2]
    )
    for each in (index, plain):
        each.remove([0, 11_000, 23_999])
    index.save(tmp_path / "index.kin")
    for each in (index, nk.load(tmp_path / "index.kin")):
        assert_same(each.search(k=2), plain.search(k=2))


def test_whole_numbers_that_fit_a_byte_are_kept_as_bytes():
    rows = R(4).integers(0, 256, (17_000, 64)).astype(float)
    for last, kind in ((255, np.uint8), (256, np.float64), (0.5, np.float64), (-1, np.float64)):
        rows[-1, -1] = last
        index, queries = Index(rows), rows[-3:] + 0.25
        assert index.to_state()["segments"][0]["points"]["values"].dtype == kind
        assert_nearest(index.search(queries), true_distances(queries, rows, "euclidean"))


def test_a_method_that_is_named_is_used(mapped):
    rows = R(5).normal(size=(500, 7))
    assert_same(Index(mapped(rows), method="tree").search(rows), Index(rows).search(rows))


def test_a_large_index_of_small_segments_loads_as_maps(mapped, tmp_path, monkeypatch):
    rows = R(6).normal(size=(30_000, 2))
    Index(mapped(rows)).save(tmp_path / "index.kin")
    monkeypatch.setattr("nearkin.storage.mapped.MAPPED_BYTES", rows.nbytes)
    segments = nk.load(tmp_path / "index.kin").to_state()["segments"]
    assert [part["points"]["values"].flags.writeable for part in segments] == [False] * 3
