"""Runs in every Python process that the tests start, most of which do little but import and exit."""

import atexit
import gc
import os
import sys

# The garbage collector takes a fifth of that time, as it scans the modules again and again.
gc.set_threshold(50_000)
atexit.register(gc.freeze)

# A test names the parts of Ray that it does not use. Each would spend seconds on its imports.
RAYS_PARTS = {
    "autoscaler": "/ray/autoscaler/_private/monitor.py",
    "log_monitor": "/ray/_private/log_monitor.py",
    "dashboard": "/ray/dashboard/dashboard.py",
}
if any(sys.argv[0].endswith(RAYS_PARTS[part]) for part in os.environ.get("WITHOUT_RAYS", "").split()):
    os._exit(0)
