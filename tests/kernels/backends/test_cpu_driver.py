import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
PINNED_CORES = """
import os
from tunewright_kernels.backends.discovery import open_device
open_device(type="cpu")
allowed = [os.sched_getaffinity(int(thread)) for thread in os.listdir("/proc/self/task")]
print(sorted(min(cores) for cores in allowed if len(cores) == 1))
"""


@pytest.mark.skipif(not POCL.exists(), reason="needs the system's PoCL")
@pytest.mark.skipif(
    not 1 < len(os.sched_getaffinity(0)) == os.cpu_count(), reason="needs all of several cores"
)
@pytest.mark.parametrize("drivers", [1, 2])
def test_each_of_the_drivers_threads_gets_a_core_however_many_drivers_there_are(tmp_path, drivers):
    others = [path for path in sorted(POCL.parent.glob("*.icd")) if path != POCL]
    if len(others) < drivers - 1:
        pytest.skip("needs a second OpenCL driver")
    for path in [POCL, *others][:drivers]:
        shutil.copy(path, tmp_path)
    variables = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", PINNED_CORES], env=variables)
    assert json.loads(printed) == sorted(os.sched_getaffinity(0))
