import subprocess
import sys

import pytest

import nearkin as nk
from nearkin.storage import write_model


def test_loading_an_index_imports_no_scikit_learn(tmp_path):
    nk.Index([[0.0], [3.0]]).save(tmp_path / "i.kin")
    assert nk.load(tmp_path / "i.kin").search([[2.0]], k=1).rows.tolist() == [[1]]
    script = "import sys, nearkin; nearkin.load(sys.argv[1]); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tmp_path / "i.kin"], check=True)


def test_an_unknown_kind_asks_for_an_upgrade(tmp_path):
    write_model(tmp_path / "m.kin", "Oracle", {})
    with pytest.raises(ValueError, match=r"'Oracle'.*Upgrade"):
        nk.load(tmp_path / "m.kin")


def test_evaluate_wants_a_model():
    with pytest.raises(ValueError, match="the class Classifier"):
        nk.evaluate(nk.Classifier, [[0], [1]], [0, 1])
