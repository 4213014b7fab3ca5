"""The engine's SQL, on SQLite and on PostgreSQL. Each change of a job's state is one of the verbs below.

Each is a transaction of its own, unless it takes one as its first argument. The rest of the engine also
reads through `queries`, `browsing`, `stats`, `backlog` and `worker_registry`.
"""

from brakeline.ledger.backlog import expire, mark_unserved, unpublish, unpublish_group
from brakeline.ledger.claims import Request, claim, hand_back, recover
from brakeline.ledger.commands import (
    adopt,
    cancel,
    cancel_in,
    check_same_pipeline,
    hurry,
    record_refusal,
    rerun,
    retry,
    submit,
    submit_in,
    undo_adoption,
)
from brakeline.ledger.creation import NewJob, create, create_derived
from brakeline.ledger.endings import Fan
from brakeline.ledger.leases import (
    NOT_RECORDED,
    expired_leases,
    leases_of_cancelled_runs,
    lost_leases,
    new_token,
    reap,
    release,
    renew,
    renew_all,
    still_held,
)
from brakeline.ledger.settling import settle
from brakeline.ledger.worker_registry import disown, elect, set_paused

__all__ = [
    "NOT_RECORDED",
    "Fan",
    "NewJob",
    "Request",
    "adopt",
    "cancel",
    "cancel_in",
    "check_same_pipeline",
    "claim",
    "create",
    "create_derived",
    "disown",
    "elect",
    "expire",
    "expired_leases",
    "hand_back",
    "hurry",
    "leases_of_cancelled_runs",
    "lost_leases",
    "mark_unserved",
    "new_token",
    "reap",
    "record_refusal",
    "recover",
    "release",
    "renew",
    "renew_all",
    "rerun",
    "retry",
    "set_paused",
    "settle",
    "still_held",
    "submit",
    "submit_in",
    "undo_adoption",
    "unpublish",
    "unpublish_group",
]
