"""Which job's run is going on here, so that a job which it submits counts as its next generation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

ALERT_AT = 1_000  # generations


@dataclass(frozen=True)
class Origin:
    job_id: str
    lineage: str  # the id of the job that began it
    generation: int

    @staticmethod
    def of(job: Any) -> "Origin":
        return Origin(job.id, job.lineage or job.id, job.generation)

    def next(self, is_link: bool = False) -> dict[str, Any]:
        """The fields of a job that it makes. A link of its own canvas is of the same generation."""
        return {
            "made_by": self.job_id,
            "lineage": self.lineage,
            "generation": self.generation + (not is_link),
        }


# A pool process runs one phase at a time, in any number of threads.
_running: list[Origin] = []


@contextmanager
def running(job: Any) -> Iterator[None]:
    _running.append(Origin.of(job))
    try:
        yield
    finally:
        _running.pop()


# A protected worker may run many tasks at once, so it tells which by a function of its own.
finders: list[Any] = []


def current() -> Origin | None:
    return _running[-1] if _running else next(filter(None, (find() for find in finders)), None)


def fields() -> dict[str, Any]:
    return origin.next() if (origin := current()) else {}
