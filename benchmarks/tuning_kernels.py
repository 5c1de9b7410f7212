"""The kernels of tuning_time.py, each as a search file for Tunewright and as a call of Kernel Tuner."""

import ctypes
import re
import runpy
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[1] / "configs" / "convolution.yaml"
SIDE = 256
XGEMM_SPACE = {
    **{name: [16, 32, 64, 128] for name in ("MWG", "NWG")},
    **{name: [8, 16, 32] for name in ("MDIMC", "NDIMC", "MDIMA", "NDIMB")},
    **{name: [1, 2, 4, 8] for name in ("VWM", "VWN")},
    **{name: [0, 1] for name in ("SA", "SB")},
}
XGEMM_CONSTRAINTS = [
    *(f"MWG % ({name} * VWM) == 0" for name in ("MDIMC", "MDIMA")),
    *(f"NWG % ({name} * VWN) == 0" for name in ("NDIMC", "NDIMB")),
    *(f"32 * {name} % (MDIMC * NDIMC) == 0" for name in ("MDIMA", "NDIMB")),
]


def write_xgemm(folder):
    """CLBlast's GEMM, whose source is taken from the installed library, over the space of its recordings."""
    import psutil
    import yaml

    ctypes.CDLL("libclblast.so.1")
    library = next(each.path for each in psutil.Process().memory_maps() if "libclblast" in each.path)
    texts = [text.decode() for text in re.findall(rb"[\t\n -~]{4000,}", Path(library).read_bytes())]
    marks = ("#ifndef PRECISION", "#ifndef GEMMK", "void Xgemm(")
    parts = dict.fromkeys(min((text for text in texts if mark in text), key=len) for mark in marks)
    (folder / "xgemm.cl").write_text("#define KWG 32\n#define KWI 2\n" + "".join(parts))
    (folder / "xgemm.py").write_text("def expected(a, b):\n    return {'c': b.T @ a}\n")
    matrix = {"dtype": "float32", "shape": [SIDE, SIDE]}
    settings = {
        "source": "xgemm.cl",
        "entry": "Xgemm",
        "sizes": {"side": SIDE},
        "global_size": ["side / MWG * MDIMC", "side / NWG * NDIMC"],
        "local_size": ["MDIMC", "NDIMC"],
        "arguments": {
            **{name: {"dtype": "int32", "value": SIDE} for name in "mnk"},
            **{name: {"dtype": "float32", "value": value} for name, value in (("alpha", 1), ("beta", 0))},
            **{name: matrix | {"fill": "random"} for name in "ab"},
            "c": matrix | {"output": True},
            **{name: {"dtype": "int32", "value": 0} for name in ("b_offset", "c_offset")},
        },
        "reference": "xgemm.py:expected",
    }
    search = {"trainable": "kernel", "settings": settings, "space": XGEMM_SPACE}
    path = folder / "xgemm.yaml"
    path.write_text(yaml.safe_dump(search | {"constraints": XGEMM_CONSTRAINTS}, sort_keys=False))
    return path


def xgemm_call(path, rng):
    a, b = rng.random((2, SIDE, SIDE), np.float32)
    scalars, offsets = [*[np.int32(SIDE)] * 3, np.float32(1), np.float32(0)], [np.int32(0)] * 2
    return {
        "kernel_name": "Xgemm",
        "kernel_source": path.with_suffix(".cl").read_text(),
        "problem_size": (SIDE, SIDE),
        "arguments": [*scalars, a, b, np.zeros_like(a), *offsets],
        "answer": [*[None] * 7, b.T @ a, None, None],
        "tune_params": XGEMM_SPACE,
        "restrictions": XGEMM_CONSTRAINTS,
        "block_size_names": ["MDIMC", "NDIMC"],
        "grid_div_x": ["MWG"],
        "grid_div_y": ["NWG"],
    }


def convolution_call(path, rng):
    import yaml

    search = yaml.safe_load(path.read_text())
    height, width = search["settings"]["sizes"].values()
    image, weights = rng.random((height + 8, width + 8), np.float32), rng.random((9, 9), np.float32)
    arguments = [image, weights, np.zeros((height, width), np.float32), np.int32(height), np.int32(width)]
    answer = runpy.run_path(str(path.with_suffix(".py")))["expected"](*arguments)["result"]
    return {
        "kernel_name": "convolve",
        "kernel_source": path.with_suffix(".cl").read_text(),
        "problem_size": (width, height),
        "arguments": arguments,
        "answer": [None, None, answer.astype(np.float32), None, None],
        "tune_params": search["space"] | {"ROWS": [1, 2, 4, 8]},
        "restrictions": ["GROUP_X * GROUP_Y <= 256"],
        "block_size_names": ["GROUP_X", "GROUP_Y"],
        "grid_div_x": ["GROUP_X", "WIDTH"],
        "grid_div_y": ["GROUP_Y", "ROWS"],
        "compiler_options": [f"-I{path.parent}"],
    }


# By name: what gives the search file, in a folder that it may write to, and what makes the call of that.
KERNELS = {"xgemm": (write_xgemm, xgemm_call), "convolution": (lambda _: EXAMPLE, convolution_call)}
