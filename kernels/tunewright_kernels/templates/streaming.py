"""The memory-bound templates."""

from .base import Template

TEMPLATES: list[Template] = []
