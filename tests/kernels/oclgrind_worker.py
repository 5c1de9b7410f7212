"""Checks the cases on standard input under Oclgrind, which reports on standard error after each mark."""

import dataclasses
import json
import sys

from tunewright_kernels.discovery import open_device
from tunewright_kernels.errors import KernelError
from tunewright_kernels.measure import Testbed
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


def main():
    device = open_device("oclgrind")
    for case in json.load(sys.stdin):
        print("@case", file=sys.stderr, flush=True)
        template = get_template(case["name"])
        if case["name"].startswith("gemm_"):
            template = gemm_template(case["name"].removeprefix("gemm_"), beta=2, bias=True, relu=True)
        if "edit" in case:
            template = Edited(template, *case["edit"])
        try:
            for sizes in case["shapes"]:
                Testbed(device, template, case["dtype"], sizes, guard_bytes=0).check(case["params"])
        except KernelError as error:
            print(repr(error), file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
