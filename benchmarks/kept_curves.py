"""Keeps searches' results on disk, as the peers take minutes for each."""

import hashlib
import inspect
import json
import tempfile
from pathlib import Path

import threadpoolctl

from tunewright import strategies
from tunewright.strategies.options import SearchOptions


def our_revision():
    """Results are used again only for the same source of our strategies, or the same release of a peer."""
    sources = sorted(Path(inspect.getfile(strategies)).parent.rglob("*.py"))
    text = "".join(path.read_text() for path in sources) + repr(SearchOptions())
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def kept(path, search):
    if not path.exists():
        with threadpoolctl.threadpool_limits(1):
            values = search()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as unfinished:
            json.dump(values, unfinished)
        Path(unfinished.name).replace(path)
    return json.loads(path.read_text())
