"""What a run records of timing its profiles on shapes that it did not tune."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from tunewright.core.trial import Params, Problem
from tunewright.core.values import canonical, tagged, untagged
from tunewright.ledger import Ledger
from tunewright.ledger.metadata import RunMetadata, kernel_key

# An `audition` admits new profiles. On a `random` shape all are timed, and the selector is judged.
# On a `disputed` one the model was unsure, and only those that it thought promising are timed.
Purpose = Literal["audition", "random", "disputed"]
# JSON would make lists of tuples.
_StoredParams = Annotated[Params, BeforeValidator(untagged), PlainSerializer(tagged)]


class Sample(BaseModel):
    """One shape. Profiles are given by their place in the record's list."""

    sizes: dict[str, int]
    purpose: Purpose
    # In ms; None where the profile failed.
    times: dict[int, float | None] = Field(default_factory=dict)
    # What was amiss, for those that were wrong, crashed or hung.
    faults: dict[int, str] = Field(default_factory=dict)
    # What it cost, with choosing it.
    seconds: float = 0.0

    @property
    def worked(self) -> dict[int, float]:
        return {at: time for at, time in self.times.items() if time}


class SampleRecord(BaseModel):
    """Of one operation and type on one kind of device."""

    # What the campaign's searches took, over all sessions. It is 0 in a run of an earlier release.
    tuning_seconds: float = 0.0
    # How many edits the run had had when these were timed.
    edits: int = 0
    profiles: list[_StoredParams] = Field(default_factory=list)
    # The profiles that are still timed, and that an export may keep.
    roster: list[int] = Field(default_factory=list)
    samples: list[Sample] = Field(default_factory=list)
    # How many samples there were when the searches last added a profile.
    outdated: int = 0

    @classmethod
    def of(cls, run: RunMetadata, device_kind: str | None, problem: Problem) -> Self:
        return cls.model_validate((run.model_extra or {}).get(_key(device_kind, problem), {}))

    def save(self, ledger: Ledger, device_kind: str, problem: Problem) -> None:
        ledger.set_facts(**{_key(device_kind, problem): self.model_dump()})

    def verdicts(self, params: Params) -> tuple[list[dict[str, int]], list[tuple[dict[str, int], str]]]:
        """The shapes on which it was right; and those on which it was not, each with the error."""
        key = canonical(params)
        at = next((at for at, each in enumerate(self.profiles) if canonical(each) == key), -1)
        return (
            [sample.sizes for sample in self.samples if sample.times.get(at)],
            [(sample.sizes, sample.faults[at]) for sample in self.samples if at in sample.faults],
        )


def _key(device_kind: str | None, problem: Problem) -> str:
    """Part of the ledger's format."""
    return f"samples of {kernel_key(problem)} on {device_kind}"
