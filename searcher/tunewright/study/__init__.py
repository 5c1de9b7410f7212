"""One search: its budget, its trials in flight and its record."""
