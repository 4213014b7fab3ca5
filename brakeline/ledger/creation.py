"""Writes new jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Double, bindparam, case, func, insert, literal_column
from sqlalchemy.dialects import postgresql, sqlite

from brakeline.core.policy import Policy
from brakeline.core.states import Status
from brakeline.ledger.database import NOW, Transaction
from brakeline.ledger.rows import STATE, JobRow
from brakeline.ledger.statements import Statement
from brakeline.ledger.tables import jobs


@dataclass(frozen=True)
class NewJob:
    id: str
    policy: Policy
    payload: str  # JSON
    priority: int = 0
    run_at: float = 0.0
    supersede_key: str | None = None
    machine: str | None = None
    owner: str | None = None
    broker_queue: str | None = None  # set by a caller that will publish it; otherwise a dispatcher does
    rerun_of: str | None = None
    follows: str | None = None
    root_id: str | None = None
    parent_id: str | None = None
    parent_version: int | None = None
    position: int | None = None
    depth: int = 0
    sending: str | None = None
    message: str | None = None
    made_by: str | None = None
    lineage: str | None = None
    generation: int = 1
    partition: str = ""
    parents_turn: float | None = None
    start_within: float | None = None
    scheduled_for: float | None = None
    to_undo: str = ""
    trace: str | None = None


def inherited(job: JobRow) -> dict[str, Any]:
    """The fields that a job passes on to its children, follow-ups, undos and reruns."""
    return {name: getattr(job, name) for name in ("priority", "partition", "scheduled_for", "trace")}


BEFORE = (
    1e-6  # a child's turn is this far before its parent's, which would hold a partition's lock against it
)
_RUN_AT = bindparam("run_at", type_=Double)
_DUE_AT = case((_RUN_AT > NOW, _RUN_AT), else_=NOW)
_FRESH: dict[str, Any] = {
    "status": Status.QUEUED.value,
    "version": 1,
    "attempt": 1,
    "waits": 0,
    "created_at": NOW,
    "due_at": _DUE_AT,
    "start_by": _DUE_AT + bindparam("start_within", type_=Double),
    "turn": func.coalesce(bindparam("parents_turn", type_=Double) - literal_column(str(BEFORE)), _DUE_AT),
}
_INSERT = insert(jobs).values(_FRESH)
_GIVEN: dict[str, Any] = {
    name: bindparam(name)
    for name in (*NewJob.__dataclass_fields__, "pipeline", "phase", "cap")
    if name in jobs.c
}
VALUES = _FRESH | _GIVEN
_IF_NEW = [
    dialect.insert(jobs).values(VALUES).on_conflict_do_nothing().returning(*STATE)
    for dialect in (postgresql, sqlite)
]
_INSERT_IF_NEW = Statement(_IF_NEW[0], on_sqlite=_IF_NEW[1])


def parameters(job: NewJob) -> dict[str, Any]:
    # Nothing under a follow-up has one of its own, or two pipelines could start each other for ever.
    policy = replace(job.policy, on_end=None) if job.follows else job.policy
    return vars(job) | {
        "pipeline": policy.pipeline,
        "phase": policy.first_phase,
        "cap": policy.max_retries + 1,
        "policy": policy.stored,
        "root_id": job.root_id or job.id,
    }


def create(tx: Transaction, job: NewJob) -> JobRow | None:
    """Store a job, unless its id is known: that job then stays as it is, with the budget that it has."""
    return _INSERT_IF_NEW.first_in(tx, parameters(job))


def create_alone(job: NewJob) -> JobRow | None:
    """`create`, as a transaction of its own."""
    return _INSERT_IF_NEW.first(parameters(job))


def create_derived(tx: Transaction, derived: Sequence[NewJob]) -> None:
    """Store children or follow-ups, whose ids cannot be taken."""
    if derived:
        tx.execute(_INSERT, [parameters(job) for job in derived])
