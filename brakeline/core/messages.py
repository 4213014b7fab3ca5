"""What the ledger asks the broker to carry, and on which broker queue."""

from dataclasses import dataclass
from typing import Any

HOUSEKEEPING_QUEUE = "brakeline"


@dataclass(frozen=True)
class Message:
    """A hint that one version of a job is ready. It grants nothing: only the claim does."""

    job_id: str
    attempt: int
    version: int
    pipeline: str
    phase: str
    priority: int
    broker_queue: str

    @staticmethod
    def of(job: Any) -> "Message":
        """For a job's row that names its broker queue."""
        return Message(
            job.id, job.attempt, job.version, job.pipeline, job.phase, job.priority, job.broker_queue
        )


def broker_queue_for(queue: str, owner: str | None = None, machine: str | None = None) -> str:
    """The broker queue that only workers able to run such a job read."""
    if owner:
        return f"brakeline.once:{owner}"
    return f"brakeline.{queue}@{machine}" if machine else f"brakeline.{queue}"
