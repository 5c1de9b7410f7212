"""What a run records of trying its profiles on awkward sizes."""

from pydantic import BaseModel

from tunewright.core.trial import Params
from tunewright.ledger.metadata import RunMetadata


class WrongSize(BaseModel):
    sizes: dict[str, int]
    error: str


class SizeCheck(BaseModel):
    """Of one profile. Sizes that are worked out from others are left out."""

    device_kind: str
    operation: str
    dtype: str
    params: Params
    right: list[dict[str, int]]
    wrong: list[WrongSize]
    # Where no verdict was reached, as when the reference raised an error.
    unchecked: list[WrongSize]
    # Expressions over the sizes that allow the right shapes, and none of the wrong ones.
    rules: list[str]


def recorded_size_checks(run: RunMetadata) -> list[SizeCheck]:
    return list(map(SizeCheck.model_validate, run.size_checks))
