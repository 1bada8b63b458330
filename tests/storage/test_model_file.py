import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin.storage import FORMAT_VERSION, read_model, replacing, write_model

ARRAYS = [
    np.arange(12.0).reshape(3, 4).T,
    np.empty((0, 5), np.float32),
    np.array(["é", "long label"]),
    np.array([True, False]),
    np.array(7),
    np.array(["2024-01-01"], "datetime64[D]"),
]


def test_state_comes_back_whole(tmp_path):
    plain = {"name": "ü", "none": None, "far": float("inf"), "big": 2**70}
    write_model(tmp_path / "m", "Kind", {"plain": plain, "deep": {"arrays": ARRAYS}, "k": np.int64(3)})

    kind, state = read_model(tmp_path / "m")

    assert (kind, state["plain"], state["k"]) == ("Kind", plain, 3)
    for loaded, saved in zip(state["deep"]["arrays"], ARRAYS, strict=True):
        assert_array_equal(loaded, saved, strict=True)


def test_every_cut_and_every_changed_byte_is_noticed_or_harmless(tmp_path):
    path = tmp_path / "m"
    write_model(path, "Kind", {"x": np.arange(9)})
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="cut short"):
            read_model(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            kind, state = read_model(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:  # Only padding may change unnoticed.
            assert (whole[place], kind, state["x"].tolist()) == (0, "Kind", list(range(9)))


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "m"
    write_model(path, "Kind", {})
    whole = path.read_bytes()
    path.write_bytes(whole[:8] + struct.pack("<I", FORMAT_VERSION + 1) + whole[12:])
    with pytest.raises(ValueError, match="Upgrade nearkin"):
        read_model(path)


def test_other_files_and_missing_files_are_named(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"table\.csv is not a nearkin model"):
        read_model(tmp_path / "table.csv")
    with pytest.raises(ValueError, match=r"gone\.kin: No such file"):
        read_model(tmp_path / "gone.kin")
    with pytest.raises(ValueError, match="folder does not exist"):
        write_model(tmp_path / "nowhere" / "m", "Kind", {})


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out", "old")]


def test_replacing_keeps_permissions_and_links(tmp_path):
    private, link = tmp_path / "private", tmp_path / "link"
    private.write_text("old")
    private.chmod(0o600)
    link.symlink_to(private)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), private.read_text(), private.stat().st_mode & 0o777) == (True, "new", 0o600)
