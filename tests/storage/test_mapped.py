import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearkin as nk
from nearkin.cli import main
from nearkin.storage import arrays, mapped, read_model, write_model

X = np.random.default_rng(0).normal(size=(300, 4))


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(mapped, "MAPPED_BYTES", 1000)
    monkeypatch.setattr(arrays, "PIECE_BYTES", 2**12)


@pytest.fixture
def damaged(tmp_path):
    nk.Index(X).save(path := tmp_path / "i.kin")
    path.write_bytes(path.read_bytes().replace(X[200].tobytes(), bytes(32)))
    return path


def test_only_large_arrays_are_mapped(tmp_path):
    write_model(tmp_path / "m", "Kind", {"large": X.T, "small": X[0, :1], "last": X})
    state = read_model(tmp_path / "m")[1]
    assert [array.flags.writeable for array in state.values()] == [False, True, False]
    for loaded, saved in zip(state.values(), [X.T, X[0, :1], X], strict=True):
        assert_array_equal(loaded, saved, strict=True)


def test_load_checks_the_size_and_info_the_sum(damaged, capsys):
    assert len(nk.load(damaged)) == 300
    with pytest.raises(SystemExit, match="2"):
        main(["info", str(damaged)])
    assert "fails the checksum" in capsys.readouterr().err
    damaged.write_bytes(damaged.read_bytes()[:5000])
    with pytest.raises(ValueError, match="cut short"):
        nk.load(damaged)


def test_damage_gets_no_fresh_checksum(damaged, tmp_path):
    index = nk.load(damaged)
    with pytest.raises(ValueError, match=r"i\.kin is damaged"):
        index.save(tmp_path / "whole")
    with pytest.raises(ValueError, match=r"i\.kin is damaged"):
        write_model(tmp_path / "copy", "Kind", {"x": X}, index)  # Whatever it has made of its rows.
    write_model(damaged, "Kind", {"x": X})
    damaged.write_bytes(damaged.read_bytes().replace(X[200].tobytes(), bytes(32)))
    with pytest.raises(ValueError, match=r"i\.kin is damaged"):
        write_model(tmp_path / "part", "Kind", {"x": read_model(damaged)[1]["x"][100:, :2]})
    assert list(tmp_path.iterdir()) == [damaged]
    nk.Index(X).save(damaged)  # Another model is not held back.


def test_saving_over_the_mapped_file_keeps_both(tmp_path):
    write_model(path := tmp_path / "m", "Kind", {"x": X})
    old = read_model(path)[1]["x"]
    write_model(path, "Kind", {"x": old[::-1]})
    assert_array_equal(old, X)
    assert_array_equal(read_model(path, verify=True)[1]["x"], X[::-1])


@pytest.mark.parametrize("order", "CF")
def test_saving_makes_no_copy(tmp_path, order):
    large = np.ones((50_000, 5), order=order)
    tracemalloc.start()
    write_model(tmp_path / "m", "Kind", {"x": large})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4
