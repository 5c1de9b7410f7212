"""Runs in every Python process that the tests start, most of which do little but import and exit.

The garbage collector takes a fifth of that time, as it scans the modules again and again.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
