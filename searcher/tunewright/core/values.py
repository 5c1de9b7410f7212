"""Parameters' values as text."""

import json
from typing import Any


def canonical(value: Any) -> str:
    """A text that is equal for equal values, and tells 1 from 1.0 and from true."""
    if isinstance(value, dict | list):
        value = json.loads(json.dumps(value))  # as the ledger gives it back, with its keys as text
    return json.dumps(value, sort_keys=True)
