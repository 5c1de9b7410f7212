"""What a function's source shows without running it."""

import ast
from collections import Counter
from collections.abc import Iterable
from pathlib import Path


def imported_modules(files: Iterable[Path]) -> set[str]:
    """With their parents, and those that are imported only inside a function."""
    names: set[str] = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = str(node.module).split(".") if isinstance(node, ast.ImportFrom) else []
            for parts in ([*base, *alias.name.split(".")] for alias in node.names):
                names.update(".".join(parts[:end]) for end in range(1, len(parts) + 1))
    return names


def parameters_read(file: Path, function: str) -> list[str]:
    """The keys that it is sure to look up in its first argument, as in `params["BLOCK"]`."""
    definitions = [node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.FunctionDef)]
    definition = next((node for node in reversed(definitions) if node.name == function), None)
    if not definition or definition.decorator_list or not definition.args.args:
        return []
    first, nodes = definition.args.args[0].arg, list(ast.walk(definition))
    keys = Counter(
        node.slice.value
        for node in nodes
        if isinstance(node, ast.Subscript)
        and isinstance(node.ctx, ast.Load)
        and isinstance(node.slice, ast.Constant)
        and getattr(node.value, "id", None) == first
    )
    for node in nodes:
        is_rebound = isinstance(node, ast.Name) and node.id == first and isinstance(node.ctx, ast.Store)
        is_updated = isinstance(node, ast.Attribute) and node.attr == "update"
        if is_rebound or is_updated or isinstance(node, ast.Try):
            return []
    # A key that is also named elsewhere may be tested for, or given a default.
    named = Counter(node.value for node in nodes if isinstance(node, ast.Constant))
    return [key for key, count in keys.items() if isinstance(key, str) and named[key] == count]
