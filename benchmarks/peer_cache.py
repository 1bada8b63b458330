"""Peers' quality scores, kept in build/peers so that they are computed once."""

import hashlib
import json
from pathlib import Path

FOLDER = Path("build/peers")


def kept_score(peer, content, settings, compute):
    """What `compute()` gave for this input's bytes, and for these settings and versions of the peer."""
    key = hashlib.sha256(content + settings.encode()).hexdigest()[:16]
    path = FOLDER / f"{peer}-{key}.json"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())
