"""Writes new jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Double, bindparam, case, insert
from sqlalchemy.dialects import postgresql, sqlite

from brakeline.ledger.database import NOW, Transaction, transaction
from brakeline.ledger.policy import Policy
from brakeline.ledger.prepared import Prepared
from brakeline.ledger.rows import STATE, JobRow
from brakeline.ledger.tables.engine import jobs
from brakeline.ledger.words import Status
from brakeline.settings import settings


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
    lane: str | None = None  # set by a caller that will publish it; otherwise a dispatcher does
    rerun_of: str | None = None
    follows: str | None = None
    root_id: str | None = None
    parent_id: str | None = None
    parent_step: int | None = None
    position: int | None = None
    depth: int = 0


_RUN_AT = bindparam("run_at", type_=Double)
_FRESH = {
    "status": Status.QUEUED.value,
    "step": 1,
    "attempt": 1,
    "waits": 0,
    "created_at": NOW,
    "due_at": case((_RUN_AT > NOW, _RUN_AT), else_=NOW),
}
_INSERT = insert(jobs).values(_FRESH)
_INSERT_IF_NEW = {
    on_postgres: dialect.insert(jobs).values(_FRESH).on_conflict_do_nothing().returning(*STATE)
    for on_postgres, dialect in ((True, postgresql), (False, sqlite))
}
_GIVEN = {*NewJob.__dataclass_fields__, "pipeline", "phase", "cap"} - {"run_at"}
_INSERT_AT_ONCE = Prepared(_INSERT_IF_NEW[True].values({name: bindparam(name) for name in _GIVEN}))


def _row(job: NewJob) -> dict[str, Any]:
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
    return tx.execute(_INSERT_IF_NEW[tx.on_postgres], _row(job)).first()


def create_at_once(job: NewJob) -> JobRow | None:
    """`create`, as a transaction of its own."""
    if not settings().embedded:
        return _INSERT_AT_ONCE.first(_row(job))
    with transaction() as tx:
        return create(tx, job)


def create_derived(tx: Transaction, derived: Sequence[NewJob]) -> None:
    """Store children or follow-ups, whose ids cannot be taken."""
    if derived:
        tx.execute(_INSERT, [_row(job) for job in derived])
