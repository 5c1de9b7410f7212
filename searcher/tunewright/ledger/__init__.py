"""A run's record: one SQLite file, which only the driver writes and anyone may read meanwhile."""

from tunewright.ledger.database import FILE_NAME, Ledger
from tunewright.ledger.lock import is_running
from tunewright.ledger.rows import FORMAT_VERSION, Started

__all__ = ["FILE_NAME", "FORMAT_VERSION", "Ledger", "Started", "is_running"]
