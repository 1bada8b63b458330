"""Files of every format version still open, and answer as they did when they were written."""

import json

import numpy as np
import pytest

import nearkin as nk
from nearkin.api import KINDS
from nearkin.storage import FORMAT_VERSION
from tests.model_files.write import FOLDER, ask


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_model_gives_its_answers(path):
    answers = ask(path.stem, nk.load(path.with_suffix(".kin"), verify=True))

    for question, expected in json.loads(path.read_text()).items():
        if np.asarray(expected).dtype.kind == "f":  # Other CPUs round otherwise, some of it in float32.
            np.testing.assert_allclose(answers[question], expected, rtol=1e-4, atol=1e-6, err_msg=question)
        else:
            assert answers[question] == expected, question


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_has_a_file_of_every_kind(version):
    assert {type(nk.load(path)).__name__ for path in FOLDER.glob(f"format-{version}/*.kin")} == set(KINDS)
