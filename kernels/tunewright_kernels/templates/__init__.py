"""The built-in kernels, by name."""

from ..errors import UnsupportedError
from . import gemm, streaming
from .base import Operand, Template, TuningSpace

__all__ = ["TEMPLATES", "Operand", "Template", "TuningSpace", "get_template"]

TEMPLATES: dict[str, Template] = {
    template.name: template for template in [*gemm.TEMPLATES, *streaming.TEMPLATES]
}


def get_template(name: str) -> Template:
    if name not in TEMPLATES:
        raise UnsupportedError(f"there is no kernel called {name!r}; choose from {', '.join(TEMPLATES)}")
    return TEMPLATES[name]
