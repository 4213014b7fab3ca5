"""Which workers are alive, what they serve, and which pipelines are paused."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, delete, select, update

from brakeline.ledger import policy, rows
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.policy import Policy
from brakeline.ledger.tables.engine import jobs, pipelines, workers

_FORGET_AFTER = 3600.0
LIVE_IDS = select(workers.c.id).where(workers.c.alive_until > NOW)  # with a problem or not


@dataclass(frozen=True)
class Worker:
    id: str
    name: str
    machine: str
    one_shot: bool
    concurrency: int
    serves: Mapping[str, Sequence[str]]  # pipeline name to its phases
    lanes: Sequence[str]
    draining: bool = False
    abilities: Mapping[str, Sequence[str]] = field(default_factory=dict)
    problem: str | None = None  # why it can run no phase

    def can_run(self, pipeline: str, phase: str, owner: str | None, machine: str | None) -> bool:
        return (
            not self.draining
            and phase in self.serves.get(pipeline, ())
            and owner == (self.id if self.one_shot else None)
            and machine in (None, self.machine)
        )


def heartbeat(worker: Worker, seconds: float) -> None:
    """Say that the worker is alive for `seconds` more."""
    alive = {"alive_until": NOW + seconds, "draining": worker.draining, "problem": worker.problem}
    described = vars(worker) | {
        name: json.dumps(getattr(worker, name)) for name in ("serves", "lanes", "abilities")
    }
    with transaction(BRIEFLY) as tx:
        row = upsert(tx, workers).values(described | alive | {"started_at": NOW})
        tx.execute(row.on_conflict_do_update(index_elements=["id"], set_=alive))


def retire(worker_id: str) -> None:
    with transaction() as tx:
        tx.execute(delete(workers).where(workers.c.id == worker_id))
        disown(tx, worker_id)


def disown(tx: Transaction, worker_id: str) -> None:
    """Offer a departed one-shot worker's jobs to the others. The next patrol finds any that is locked."""
    tx.execute(
        update(jobs).where(rows.unlocked(jobs.c.owner == worker_id, rows.LIVE)).values(owner=None, lane=None)
    )


def forget_dead() -> None:
    with transaction() as tx:
        tx.execute(delete(workers).where(workers.c.alive_until < NOW - _FORGET_AFTER))


def alive(tx: Transaction) -> list[Worker]:
    """The live workers that can run phases."""
    return _live(tx, workers.c.problem.is_(None))


def unhealthy(tx: Transaction) -> list[Worker]:
    return _live(tx, workers.c.problem.is_not(None))


def _live(tx: Transaction, condition: ColumnElement[bool]) -> list[Worker]:
    found = tx.execute(
        select(workers).where(workers.c.alive_until > NOW, condition).order_by(workers.c.started_at)
    )
    return [
        Worker(
            row.id,
            row.name,
            row.machine,
            row.one_shot,
            row.concurrency,
            json.loads(row.serves),
            json.loads(row.lanes),
            row.draining,
            json.loads(row.abilities),
            row.problem,
        )
        for row in found
    ]


def proven(tx: Transaction, lease: float) -> set[str]:
    """The ids of the workers that have stayed up for half a lease. One that keeps crashing never does."""
    lasted = workers.c.alive_until - workers.c.started_at > 1.5 * lease
    return set(tx.execute(select(workers.c.id).where(lasted)).scalars())


def record_pipelines(policies: Iterable[Policy]) -> None:
    """Let processes without these pipelines' code submit to them."""
    with transaction() as tx:
        for each in sorted(policies, key=lambda each: each.pipeline):
            row = upsert(tx, pipelines).values(name=each.pipeline, policy=each.stored, paused=False)
            tx.execute(row.on_conflict_do_update(index_elements=["name"], set_={"policy": each.stored}))


def recorded_pipelines() -> dict[str, Policy]:
    with reading() as tx:
        return {row.name: policy.load(row.policy) for row in tx.execute(select(pipelines))}


def set_paused(pipeline: Policy, paused: bool) -> None:
    with transaction() as tx:
        row = upsert(tx, pipelines).values(name=pipeline.pipeline, policy=pipeline.stored, paused=paused)
        tx.execute(row.on_conflict_do_update(index_elements=["name"], set_={"paused": paused}))


def paused(tx: Transaction) -> set[str]:
    return set(tx.execute(select(pipelines.c.name).where(pipelines.c.paused)).scalars())
