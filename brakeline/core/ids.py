"""Job ids. Every brake is keyed on the original id, which no retry changes."""

import secrets

from brakeline.errors import InvalidInput

LONGEST = 200
# Only ids that the ledger derives hold this, so a submitted id can never take a child's place.
DERIVED = "~"


def original(job_id: str) -> str:
    """Strip every trailing `-retry<digits>`."""
    while True:
        head, found, digits = job_id.rpartition("-retry")
        if not (found and digits.isascii() and digits.isdigit()):
            return job_id
        job_id = head


def attempt_id(job_id: str, attempt: int) -> str:
    return job_id if attempt == 1 else f"{job_id}-retry{attempt - 1}"


def fresh(prefix: str) -> str:
    """96 random bits: a known id is never stored again, and pruned ids stay known."""
    return f"{prefix}-{secrets.token_hex(12)}"


def child(parent_id: str, version: int, position: int) -> str:
    return f"{parent_id}{DERIVED}{version}.{position}"


def follow_up(job_id: str, version: int) -> str:
    return f"{job_id}{DERIVED}end{version}"


def undo(job_id: str, phase: str) -> str:
    return f"{job_id}{DERIVED}undo.{phase}"


def checked(job_id: str) -> str:
    """The original id of one that a caller chose."""
    if not isinstance(job_id, str):
        raise InvalidInput(f"a job id is a string, not {type(job_id).__name__}")
    found = original(job_id) if len(job_id) <= 2 * LONGEST else job_id
    if not 0 < len(found) <= LONGEST or not found.isprintable() or DERIVED in found:
        raise InvalidInput(
            f"{job_id[:LONGEST]!r} cannot be a job id: use 1 to {LONGEST} printable characters, "
            f"without {DERIVED!r}, before any -retry suffix"
        )
    return found
