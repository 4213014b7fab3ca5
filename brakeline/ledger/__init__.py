"""The engine's SQL, on SQLite and on PostgreSQL. Each change of a job's state is one of the verbs below.

Each is a transaction of its own, unless it takes one as its first argument. The rest of the engine also
reads through `queries`, `browsing`, `stats`, `backlog` and `worker_registry`.
"""

from brakeline.ledger.backlog import expire, expire_unstarted, mark_unserved, unpublish, unpublish_group
from brakeline.ledger.bulk import submit_many
from brakeline.ledger.claims import Request, TaskRequest, claim, claim_task, hand_back, recover
from brakeline.ledger.commands import (
    AtBreaker,
    adopt,
    cancel,
    cancel_in,
    check_same_pipeline,
    hurry,
    is_undone,
    record_refusal,
    rerun,
    retry,
    submit,
    submit_in,
    undo_adoption,
)
from brakeline.ledger.creation import NewJob, create, create_derived
from brakeline.ledger.endings import Ending, Fan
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
from brakeline.ledger.outages import lift
from brakeline.ledger.protected import (
    Refusal,
    give_up_lease,
    mark_unpublished,
    park,
    purge,
    receive,
    revoke,
    settle_task,
    store_sending,
    withdraw,
)
from brakeline.ledger.protected_upkeep import (
    count_expected,
    end_missing,
    hold,
    longest_expected,
    mark_published,
    mark_told,
    resend,
    take_unsent,
    take_untold,
    with_messages,
)
from brakeline.ledger.settling import settle, succeed_all
from brakeline.ledger.signals import signal
from brakeline.ledger.triage import dismiss
from brakeline.ledger.worker_registry import disown, elect, set_paused

__all__ = [
    "NOT_RECORDED",
    "AtBreaker",
    "Ending",
    "Fan",
    "NewJob",
    "Refusal",
    "Request",
    "TaskRequest",
    "adopt",
    "cancel",
    "cancel_in",
    "check_same_pipeline",
    "claim",
    "claim_task",
    "count_expected",
    "create",
    "create_derived",
    "dismiss",
    "disown",
    "elect",
    "end_missing",
    "expire",
    "expire_unstarted",
    "expired_leases",
    "give_up_lease",
    "hand_back",
    "hold",
    "hurry",
    "is_undone",
    "leases_of_cancelled_runs",
    "lift",
    "longest_expected",
    "lost_leases",
    "mark_published",
    "mark_told",
    "mark_unpublished",
    "mark_unserved",
    "new_token",
    "park",
    "purge",
    "reap",
    "receive",
    "record_refusal",
    "recover",
    "release",
    "renew",
    "renew_all",
    "rerun",
    "resend",
    "retry",
    "revoke",
    "set_paused",
    "settle",
    "settle_task",
    "signal",
    "still_held",
    "store_sending",
    "submit",
    "submit_in",
    "submit_many",
    "succeed_all",
    "take_unsent",
    "take_untold",
    "undo_adoption",
    "unpublish",
    "unpublish_group",
    "with_messages",
    "withdraw",
]
