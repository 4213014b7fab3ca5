"""A protected task's message, as the ledger keeps it. Nothing here decodes its body."""

import hashlib
import json
import secrets
import time
from dataclasses import dataclass

from brakeline.core import ids
from brakeline.core.lineage import Origin
from brakeline.core.policy import Policy


def new_token() -> str:
    """It names one sending, however often that is delivered, and starts with its time."""
    return f"{int(time.time()):x}-{secrets.token_hex(8)}"


def sent_at(token: str) -> int:
    return int(token.partition("-")[0], 16)


def job_id_of(task_id: str) -> str:
    """Celery takes any id, so one that no job may have is replaced by its hash."""
    found = ids.original(task_id)
    if 0 < len(found) <= ids.LONGEST and found.isprintable():
        return found
    return "task-" + hashlib.sha256(found.encode(errors="replace")).hexdigest()[:32]


@dataclass(frozen=True)
class Sending:
    task_id: str
    token: str
    policy: Policy
    payload: str  # JSON: the arguments as Celery shows them
    message: str  # JSON: the body in base64, and all else that publishing it takes
    eta: float = 0.0
    is_attempt: bool = False  # a further attempt of its original id, rather than new work
    origin: Origin | None = None  # the run that sent it
    is_link: bool = False  # Celery sent it, as the next part of that run's canvas
    partition: str = ""
    is_withheld: bool = False  # its sender does not publish it, so a worker does, countdown and all

    @property
    def job_id(self) -> str:
        return job_id_of(self.task_id)


def by_hand(message: str, new_id: str | None = None) -> str:
    """A person's retry starts now, whatever the message said. A rerun is also a new task, in no group."""
    found = json.loads(message)
    found["headers"] |= {"eta": None, "expires": None}
    if new_id is not None:
        found["headers"] |= {"id": new_id, "retries": 0, "group": None, "group_index": None}
        found["properties"]["correlation_id"] = new_id
    return json.dumps(found)


def with_retries_of(before: str, message: str) -> str:
    found = json.loads(message)
    found["headers"]["retries"] = json.loads(before)["headers"].get("retries", 0)
    return json.dumps(found)
