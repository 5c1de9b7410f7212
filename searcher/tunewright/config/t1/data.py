"""Writes the Python file that gives the data which a T1 problem generates or reads from raw files."""

import ast
from dataclasses import dataclass, field
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.core.space import parse_expression

_FUNCTIONS = {"abs", "int", "max", "min"}
_HEADING = '''"""The data of an imported T1 problem."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
'''


@dataclass
class DataModule:
    path: Path
    # The Python expression of each array, by its argument.
    inputs: dict[str, str] = field(default_factory=dict)
    expected: dict[str, str] = field(default_factory=dict)
    # The raw files that those read, from the module's folder.
    files: list[str] = field(default_factory=list)

    def read(self, file: str, dtype: str) -> str:
        self.files.append(file)
        return f"np.fromfile(HERE / {file!r}, {dtype!r})"

    def generated(self, formula: str, dtype: str, count: int) -> str:
        """Only arithmetic over the index reaches the file, written anew from its tree."""
        tree = parse_expression(formula, "DataSource", ["i"]).tree
        for node in ast.walk(tree):
            is_text = isinstance(node, ast.Constant) and not isinstance(node.value, int | float)
            if is_text or (isinstance(node, ast.Name) and node.id not in {"i", *_FUNCTIONS}):
                raise InputError(f"`{ast.unparse(node)}` is not arithmetic over `i`")
        return f"np.fromiter(({ast.unparse(tree)} for i in range({count})), {dtype!r})"

    def settings(self) -> dict[str, str]:
        functions = {"inputs": self.inputs and "inputs", "reference": self.expected and "expected"}
        return {key: f"{self.path.name}:{name}" for key, name in functions.items() if name}

    def text(self) -> str:
        text = _HEADING
        for signature, arrays in (("inputs(sizes, rng)", self.inputs), ("expected(**inputs)", self.expected)):
            if arrays:
                lines = "".join(f"        {name!r}: {code},\n" for name, code in arrays.items())
                text += f"\n\ndef {signature}:\n    return {{\n{lines}    }}\n"
        return text
