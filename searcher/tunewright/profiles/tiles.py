"""Finds the steps in which each profile cuts each size, so that a model can see how a tile fits a shape."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tunewright.core.trial import Params
from tunewright_kernels.errors import KernelError
from tunewright_kernels.expressions import ExpressionError, name_of, parse
from tunewright_kernels.profiles import KernelSource
from tunewright_kernels.profiles.forest import LARGEST_TILE
from tunewright_kernels.templates import TEMPLATES
from tunewright_kernels.templates.recipe import Recipe

_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)


class Cut(NamedTuple):
    """A size by its position, and how many of its elements make one piece."""

    position: int
    tile: int


def launch_tiles(
    operation: str,
    dtype: str,
    kernel: Mapping[str, Any] | None,
    size_names: Sequence[str],
    profiles: Sequence[Params],
) -> np.ndarray | None:
    """By profile and size, the finest and the coarsest tile in its launches, or 1. None if there is none."""
    tiles = np.ones((len(profiles), len(size_names), 2), np.int64)
    source = KernelSource.model_validate(kernel) if kernel else None
    for own, params in zip(tiles, profiles, strict=True):
        cuts: set[Cut] = set()
        with suppress(KernelError):  # a vendor's library has no launches
            if source:
                cuts = cuts_of(source.recipe(params), size_names)
            elif operation in TEMPLATES:
                cuts = cuts_of(TEMPLATES[operation].recipe(params, dtype), size_names)
        for position, pair in enumerate(own):
            if found := [cut.tile for cut in cuts if cut.position == position]:
                pair[:] = min(found), max(found)
    return tiles if (tiles > 1).any() else None


def parameter_tiles(profiles: Sequence[Params]) -> np.ndarray:
    """A column for each parameter that could be a tile: a whole number that differs between profiles."""
    names = dict.fromkeys(name for params in profiles for name in params)
    columns = [
        [
            value if type(value := params.get(name)) is int and 1 <= value <= LARGEST_TILE else 1
            for params in profiles
        ]
        for name in names
    ]
    varying = [column for column in columns if len(set(column)) > 1]
    return np.array(varying, np.int64).reshape(len(varying), len(profiles)).T


def cuts_of(recipe: Recipe, size_names: Sequence[str]) -> set[Cut]:
    """Wherever its expressions divide or round a size, or a count of its pieces, by a constant."""
    reader = _Reader(recipe.constants, size_names)
    for name, text in recipe.scalars.items():
        reader.pieces[name] = reader.read(parse(text).tree)
    for launch in recipe.launches:
        for items, group in zip(launch.global_size, launch.local_size, strict=False):
            reader.divided(reader.read(parse(items).tree), parse(str(group)).tree)
    return {cut for cut in reader.cuts if cut.tile > 1}


class _Reader:
    def __init__(self, constants: Mapping[str, Any], size_names: Sequence[str]) -> None:
        self._constants = constants
        # What each name counts, if that is the pieces of one size.
        self.pieces: dict[str, Cut | None] = {name: Cut(at, 1) for at, name in enumerate(size_names)}
        self.cuts: set[Cut] = set()

    def read(self, node: ast.AST) -> Cut | None:
        """Notes the cuts within it, and says what it counts."""
        match node:
            case ast.Name():
                return self.pieces.get(name_of(node))
            case ast.Call(func=ast.Name(id="ceil_div"), args=[left, right]):
                return self.divided(self.read(left), right)
            case ast.BinOp(left, operator, right) if isinstance(operator, _DIVISIONS):
                return self.divided(self.read(left), right)
            case ast.Call(func=ast.Name(id="round_up"), args=[left, right]):
                self.divided(counted := self.read(left), right)
                return counted
            case ast.Call(func=ast.Name(id="ceil" | "floor" | "int"), args=[inner]):
                return self.read(inner)
            case ast.BinOp(left, ast.Add() | ast.Sub(), right) if self._constant(right):
                return self.read(left)
        for child in ast.iter_child_nodes(node):
            self.read(child)
        return None

    def divided(self, counted: Cut | None, divisor: ast.AST) -> Cut | None:
        self.read(divisor)
        if not (counted and (step := self._constant(divisor)) and counted.tile * step <= LARGEST_TILE):
            return None
        self.cuts.add(cut := Cut(counted.position, counted.tile * step))
        return cut

    def _constant(self, node: ast.AST) -> int | None:
        try:
            value = parse(ast.unparse(node))(self._constants)
        except ExpressionError:
            return None
        return value if type(value) is int and value >= 1 else None
