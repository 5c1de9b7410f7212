"""A template of a user's: bytes, plain OpenCL from a file, a scalar, and a setting of its own."""

from pathlib import Path

import numpy as np

from tunewright_kernels import Expected, Launch, Operand, Recipe, Template, TuningSpace, Workload

SOURCE = Path(__file__).with_name("caesar.cl")


class Caesar(Template):
    name = "caesar"
    size_names = ("Length",)
    dtypes = ("uint8",)
    backend = "opencl"
    files = (SOURCE,)

    def __init__(self, key: int = 13):
        self.key = np.uint8(key)

    def space(self, info, dtype, sizes=None):
        return TuningSpace({"letters": [3, 4]}, starts=[{"letters": 4}])

    def recipe(self, params, dtype):
        launch = Launch(
            SOURCE.read_text(),
            {"LETTERS": params["letters"]},
            "encipher",
            global_size=("Length / letters",),
            local_size=(8,),
            arguments=("text", "cipher", "length", "key"),
            portable=False,
        )
        return Recipe((launch,), scalars={"length": "Length"}, constants=params)

    def operands(self, dtype, sizes):
        shape = (sizes["Length"],)
        return {"text": Operand(shape, dtype), "cipher": Operand(shape, dtype, output=True)}

    def workload(self, dtype, sizes, rng):
        text = rng.integers(256, size=sizes["Length"], dtype=dtype)
        return Workload({"text": text}, {"cipher": Expected(text + self.key)}, {"key": self.key})
