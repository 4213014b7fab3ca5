"""Signals, and the jobs that wait for one.

A named lock orders a signal against the wait for it. The row's own lock would keep a running job from
renewing its lease for as long as the sender's transaction stays open.
"""

import json
from typing import Any

from sqlalchemy import func, insert, literal, select, update

from brakeline.core.states import LIVE, Status
from brakeline.errors import InvalidInput
from brakeline.ledger import rows
from brakeline.ledger.database import NOW, Transaction, transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs, signals

MOST = 1_000  # names, a job


def waits_of(job: JobRow) -> list[Any]:
    return list(json.loads(job.awaited or "[]"))


def awaited_by(job: JobRow) -> str | None:
    """The signal that it waits for now: a waiting job is due at that wait's deadline."""
    name, deadline = (waits_of(job) or [(None, None)])[-1]
    return name if job.status == Status.QUEUED and job.due_at == deadline else None


def _has(tx: Transaction, job_id: str, name: str) -> bool:
    found = select(signals.c.name).where(signals.c.job_id == job_id, signals.c.name == name)
    return tx.execute(found).first() is not None


def wait(tx: Transaction, job: JobRow, name: str, timeout: float) -> None:
    tx.lock(f"signal:{job.id}")
    deadline = round(tx.now() + timeout, 3)
    awaited = json.dumps([*waits_of(job), (name, deadline)])
    due_at = NOW if _has(tx, job.id, name) else deadline  # it came while the phase ran
    waiting = update(jobs).where(jobs.c.id == job.id)
    tx.execute(waiting.values(version=jobs.c.version + 1, awaited=awaited, due_at=due_at))


def signal(job_id: str, name: str, data: str) -> None:
    """The first under each name counts."""
    with transaction() as tx:
        tx.lock(f"signal:{job_id}")
        job = rows.lock(tx, job_id) if tx.reads_a_snapshot() else rows.find(tx, job_id)
        if job.sending is not None:
            raise InvalidInput(f"{job.id} is a Celery task, and only a pipeline's job takes signals")
        if job.status not in LIVE:
            raise InvalidInput(f"{job.id} has already ended as {job.status}, so it takes no signal")
        if _has(tx, job.id, name):
            return
        if tx.execute(select(func.count()).where(signals.c.job_id == job.id)).scalar_one() >= MOST:
            raise InvalidInput(f"{job.id} has had {MOST:,} different signals, which is the limit")
        tx.execute(insert(signals).values(job_id=job.id, name=name, data=data, sent_at=NOW))
        if awaited_by(job) == name:
            tx.execute(
                update(jobs).where(jobs.c.id == job.id, jobs.c.version == job.version).values(due_at=NOW)
            )


def copy(tx: Transaction, old_id: str, new_id: str) -> None:
    theirs = select(literal(new_id), *signals.c["name", "data", "sent_at"]).where(signals.c.job_id == old_id)
    tx.execute(insert(signals).from_select(list(signals.c), theirs))
