"""scikit-learn's own tests, in a process of their own, since the plugin replaces its classes."""

import re
import subprocess
import sys
from pathlib import Path


def test_scikit_learns_own_tests_pass():
    run = subprocess.run(
        [sys.executable, "-m", "tests.drop_in.swap_plugin", "--tb=short"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
    assert int(re.search(r"tests called nearkin: (\d+) passed", run.stdout)[1]) > 500
