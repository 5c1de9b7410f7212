"""The built-in kernels, by name."""

from ..errors import UnsupportedError
from .base import Problem, Template, TuningSpace
from .gemm import Gemm

__all__ = ["Problem", "Template", "TuningSpace", "get_template"]

_TEMPLATES: dict[str, Template] = {template.name: template for template in [Gemm()]}


def get_template(name: str) -> Template:
    if name not in _TEMPLATES:
        raise UnsupportedError(f"there is no kernel called {name!r}; choose from {', '.join(_TEMPLATES)}")
    return _TEMPLATES[name]
