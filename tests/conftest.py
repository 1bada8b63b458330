import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not ours to distribute. Tests skip without it."""
    folder = Path(os.environ.get("NEARKIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set NEARKIN_DATA to the folder of public data sets")
    return folder
