"""What `verify` found."""

from dataclasses import asdict, dataclass, field
from typing import Any

from tunewright.core.trial import Params, describe

OK, SLOWER, MISSING = "ok", "slower", "missing"


@dataclass(frozen=True)
class Finding:
    """One profile on one shape, or a kernel or shape for which the file has none."""

    kernel: str
    dtype: str
    device: str
    sizes: dict[str, int] | None
    profile: int | None
    params: Params | None
    # `ok`, `slower`, `missing`, or the status of a failed trial.
    status: str
    message: str = ""
    log: str = ""
    time_ms: float | None = None
    baseline_ms: float | None = None
    # What the baseline is: the `shipped source` or `tuned source`, timed in turns, or the `recorded time`.
    compared_with: str | None = None

    @property
    def ok(self) -> bool:
        return self.status == OK

    @property
    def slowdown(self) -> float | None:
        """0.25 for a quarter more time."""
        return self.time_ms / self.baseline_ms - 1 if self.time_ms and self.baseline_ms else None

    def __str__(self) -> str:
        parts = [f"{self.kernel} {self.dtype}"]
        parts += [describe(self.sizes)] if self.sizes else []
        parts += [f"profile {self.profile} ({describe(self.params)})"] if self.params is not None else []
        return ": ".join(filter(None, [", ".join(parts), self.status, self.message]))


@dataclass
class Verification:
    """It is true if nothing failed."""

    findings: list[Finding] = field(default_factory=list)
    # What a reader should know, and that fails nothing.
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Finding]:
        return [each for each in self.findings if not each.ok]

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def record(self) -> dict[str, Any]:
        """The JSON form that the command prints."""
        findings = [asdict(each) | {"slowdown": each.slowdown} for each in self.findings]
        return {"ok": self.ok, "findings": findings, "notes": self.notes}
