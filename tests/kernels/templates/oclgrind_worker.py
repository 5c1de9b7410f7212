"""Checks the cases on standard input, and reports on standard error after each mark, as Oclgrind does.

An argument names another device.
"""

import dataclasses
import json
import random
import sys

import numpy as np
from strided_gemm import check_random_product

from tunewright_kernels.backends.device import View
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.errors import KernelError
from tunewright_kernels.launching.untuned import copy_view
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates import get_template
from tunewright_kernels.templates.gemm import gemm_template


class Edited:
    """A template with some text replaced in its sources."""

    def __init__(self, template, old, new):
        self._template, self._edit = template, (old, new)

    def __getattr__(self, name):
        return getattr(self._template, name)

    def recipe(self, params, dtype):
        recipe = self._template.recipe(params, dtype)
        launches = [
            dataclasses.replace(launch, source=launch.source.replace(*self._edit))
            for launch in recipe.launches
        ]
        return dataclasses.replace(recipe, launches=tuple(launches))


def check_copy(device):
    values, copied = np.arange(6, dtype=np.int16).reshape(2, 3), np.zeros((3, 2), np.int16)
    to, source = (View(device.allocate(12), (2, 3), values.dtype, strides) for strides in [(1, 2), (3, 1)])
    device.write(source.buffer, values)
    copy_view(device, to, source)
    device.read(to.buffer, copied)
    np.testing.assert_array_equal(copied, values.T)


def main():
    device = open_device(sys.argv[1] if sys.argv[1:] else "oclgrind")
    for case in json.load(sys.stdin):
        print("@case", file=sys.stderr, flush=True)
        if case["name"] == "copy":
            check_copy(device)
            continue
        template = get_template(case["name"])
        if case["name"].startswith("gemm_"):
            template = gemm_template(case["name"].removeprefix("gemm_"), beta=2, bias=True, relu=True)
        if "edit" in case:
            template = Edited(template, *case["edit"])
        try:
            for sizes in case["shapes"]:
                Testbed(device, template, case["dtype"], sizes, guard_bytes=0).check(case["params"])
            for seed in range(case.get("strided_products", 0)):
                layout, rng = case["name"].removeprefix("gemm_"), random.Random(seed)
                check_random_product(device, layout, case["dtype"], case["params"], rng, sides=[1, 8, 11, 20])
        except (KernelError, AssertionError) as error:
            print(repr(error), file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
