"""The states and causes that the ledger records. Each value equals its string."""

from enum import StrEnum


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Reason(StrEnum):
    REFUSED = "refused"
    RETRIES_EXHAUSTED = "retries_exhausted"
    CIRCUIT_BREAKER = "circuit_breaker"
    CHILD_FAILED = "child_failed"
    EXPIRED = "expired"
    UNCONFIRMED = "unconfirmed"
    LINEAGE = "lineage"
    SUPERSEDED = "superseded"
    REQUESTED = "requested"


class Outcome(StrEnum):
    RUNNING = "running"
    OK = "ok"
    DEFERRED = "deferred"
    ERROR = "error"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    REFUSED = "refused"
    CANCELLED = "cancelled"


LIVE = (Status.QUEUED, Status.RUNNING, Status.WAITING)
