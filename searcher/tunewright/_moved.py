"""Where the modules of earlier releases are now. They can still be imported by their old paths."""

MOVED: dict[str, str] = {}
