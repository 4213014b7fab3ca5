"""What the ledger asks the broker to carry, and on which lane."""

from dataclasses import dataclass

HOUSEKEEPING_LANE = "brakeline"


@dataclass(frozen=True)
class Message:
    """A hint that one step of a job is ready. It grants nothing: only the claim does."""

    job_id: str
    attempt: int
    step: int
    pipeline: str
    phase: str
    priority: int
    lane: str


def lane_for(queue: str, owner: str | None = None, machine: str | None = None) -> str:
    """The broker queue that only workers able to run such a job read."""
    if owner:
        return f"brakeline.once:{owner}"
    return f"brakeline.{queue}@{machine}" if machine else f"brakeline.{queue}"
