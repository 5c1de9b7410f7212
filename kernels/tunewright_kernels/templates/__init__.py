"""What a tunable kernel describes, and the built-in ones by name."""

from ..built_ins import templates_in
from ..errors import UnsupportedError
from .base import Operand, Template, TuningSpace

__all__ = ["TEMPLATES", "Operand", "Template", "TuningSpace", "get_template"]

TEMPLATES: dict[str, Template] = {template.name: template for template in templates_in(__name__)}


def get_template(name: str) -> Template:
    if name not in TEMPLATES:
        raise UnsupportedError(
            f"there is no built-in kernel called {name!r}; choose from {', '.join(TEMPLATES)}"
        )
    return TEMPLATES[name]
