"""A regression forest as plain data: from a problem's sizes to each profile's fraction of the best speed.

Leaves are integers and features are rounded to float32, so Python, C and scikit-learn agree exactly.
"""

from array import array
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

FULL_SPEED = 10_000  # the leaf value of a profile that is as fast as the best
LARGEST_SIZE = 2**53  # a double holds every integer up to here
LARGEST_TILE = 2**31

# Feature, threshold, left node, right node. A node n >= 0 is splits[n]; a negative one is leaves[~n].
Split = tuple[NonNegativeInt, FiniteFloat, int, int]
Leaf = tuple[Annotated[int, Field(ge=0, le=FULL_SPEED)], ...]


class Record(BaseModel):
    """A part of a profiles file. It keeps the fields that a later release added."""

    model_config = ConfigDict(extra="allow", frozen=True)


class Feature(Record):
    """A product of sizes over another, each size given by its position."""

    multiply: tuple[NonNegativeInt, ...]
    divide: tuple[NonNegativeInt, ...] = ()
    padded: tuple[tuple[NonNegativeInt, Annotated[int, Field(ge=1, le=LARGEST_TILE)]], ...] = ()
    """More divisors, each as a position and a tile: that size, rounded up to a multiple of the tile."""

    @property
    def positions(self) -> tuple[int, ...]:
        return (*self.multiply, *self.divide, *(position for position, _ in self.padded))

    @model_serializer(mode="wrap")
    def _without_empty_padding(self, fields: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in fields(self).items() if value or name != "padded"}


def feature_values(features: Sequence[Feature], sizes: Sequence[int]) -> Sequence[float]:
    """Computed in double precision, then rounded to float32 as scikit-learn does."""
    clamped = [min(max(size, 1), LARGEST_SIZE) for size in sizes]
    values = []
    for feature in features:
        over = under = 1.0
        for position in feature.multiply:
            over *= clamped[position]
        for position in feature.divide:
            under *= clamped[position]
        for position, tile in feature.padded:
            under *= -(-clamped[position] // tile) * tile
        values.append(over / under)
    return array("f", values)


class Forest(Record):
    """Trees that share one table of splits and one of leaves."""

    features: tuple[Feature, ...]
    roots: tuple[int, ...] = Field(min_length=1)
    splits: tuple[Split, ...]
    leaves: tuple[Leaf, ...] = Field(min_length=1)

    @property
    def profile_count(self) -> int:
        return len(self.leaves[0])

    @property
    def sizes_needed(self) -> int:
        return 1 + max((at for each in self.features for at in each.positions), default=-1)

    def predict(self, sizes: Sequence[int]) -> list[float]:
        """Each profile's expected fraction of the best speed."""
        values = feature_values(self.features, sizes)
        splits = self.splits
        reached = []
        for node in self.roots:
            while node >= 0:
                feature, threshold, left, right = splits[node]
                node = left if values[feature] <= threshold else right
            reached.append(self.leaves[~node])
        return [sum(votes) / (FULL_SPEED * len(reached)) for votes in zip(*reached, strict=True)]

    @model_validator(mode="after")
    def _every_walk_reaches_a_leaf(self) -> Self:
        if any(len(leaf) != self.profile_count for leaf in self.leaves):
            raise ValueError("the leaves differ in length")
        nodes = range(-len(self.leaves), len(self.splits))
        for root in self.roots:
            if root not in nodes:
                raise ValueError(f"the root {root} does not exist")
        for index, (feature, _, left, right) in enumerate(self.splits):
            if feature >= len(self.features):
                raise ValueError(f"split {index} uses feature {feature}, which does not exist")
            for child in (left, right):
                if child not in nodes:
                    raise ValueError(f"split {index} leads to node {child}, which does not exist")
                if 0 <= child <= index:
                    raise ValueError(f"split {index} leads back to split {child}, so the tree may be cyclic")
        return self
