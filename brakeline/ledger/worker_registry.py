"""Which workers are alive, what they serve, and which pipelines are paused."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, delete, select, update

from brakeline.core import policy
from brakeline.core.limits import UNLIMITED, Limits
from brakeline.core.policy import Policy
from brakeline.errors import Locked
from brakeline.ledger import facts, rows
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.tables import jobs, leader, pipelines, workers

_FORGET_AFTER = 3600.0
LIVE_IDS = select(workers.c.id).where(workers.c.alive_until > NOW)  # with a problem or not


@dataclass(frozen=True)
class Worker:
    id: str
    name: str
    machine: str
    temporary: bool
    concurrency: int
    serves: Mapping[str, Sequence[str]]  # pipeline name to its phases
    broker_queues: Sequence[str]
    draining: bool = False
    abilities: Mapping[str, Sequence[str]] = field(default_factory=dict)
    problem: str | None = None  # why it can run no phase
    schedules: Mapping[str, str] = field(default_factory=dict)  # pipeline name to their version

    @property
    def protected(self) -> bool:
        """Whether it is an app's own Celery worker."""
        return "protect" in self.abilities

    def can_run(self, pipeline: str, phase: str, owner: str | None, machine: str | None) -> bool:
        return (
            not self.draining
            and phase in self.serves.get(pipeline, ())
            and owner == (self.id if self.temporary else None)
            and machine in (None, self.machine)
        )


def heartbeat(worker: Worker, seconds: float) -> None:
    """Say that the worker is alive for `seconds` more."""
    alive = {"alive_until": NOW + seconds, "draining": worker.draining, "problem": worker.problem}
    described = vars(worker) | {
        name: json.dumps(getattr(worker, name))
        for name in ("serves", "broker_queues", "abilities", "schedules")
    }
    with transaction(BRIEFLY) as tx:
        row = upsert(tx, workers).values(described | alive | {"started_at": NOW})
        reads = {"broker_queues": described["broker_queues"]}  # `celery control add_consumer` changes them
        tx.execute(row.on_conflict_do_update(index_elements=["id"], set_=alive | reads))


def retire(worker_id: str) -> None:
    with transaction() as tx:
        tx.execute(delete(workers).where(workers.c.id == worker_id))
        tx.execute(delete(leader).where(leader.c.worker == worker_id))
    disown(worker_id)


def disown(worker_id: str) -> None:
    """Offer a departed temporary worker's jobs to the others. The next survey finds any that is locked."""
    theirs = rows.unlocked(jobs.c.owner == worker_id, rows.LIVE)
    with transaction() as tx:
        tx.execute(update(jobs).where(theirs).values(owner=None, broker_queue=None))


def elect(duty: str, worker_id: str, fitness: int, seconds: float) -> bool:
    """Whether this worker has the duty for `seconds` more: it had it, it was free, or this is fitter."""
    is_open = (leader.c.worker == worker_id) | (leader.c.until < NOW) | (leader.c.fitness < fitness)
    with reading() as tx:  # so that a follower writes nothing
        if tx.execute(select(leader.c.worker).where(leader.c.duty == duty, ~is_open)).first():
            return False
    term = {"worker": worker_id, "fitness": fitness, "until": NOW + seconds}
    try:
        with transaction(BRIEFLY) as tx:
            row = upsert(tx, leader).values(duty=duty, **term)
            return bool(
                tx.execute(
                    row.on_conflict_do_update(index_elements=["duty"], set_=term, where=is_open)
                ).rowcount
            )
    except Locked:  # that must not leave the duty undone
        return True


def live_ids() -> set[str]:
    with reading() as tx:
        return set(tx.execute(LIVE_IDS).scalars())


def forget_dead() -> None:
    with transaction() as tx:
        tx.execute(delete(workers).where(workers.c.alive_until < NOW - _FORGET_AFTER))


def alive(tx: Transaction) -> list[Worker]:
    """The live workers that can run phases."""
    return _live(tx, workers.c.problem.is_(None))


def unhealthy(tx: Transaction) -> list[Worker]:
    return _live(tx, workers.c.problem.is_not(None))


def note_broker(worker: Worker, is_reachable: bool) -> None:
    with transaction() as tx:
        facts.note(tx, facts.NO_BROKER + worker.name, "" if is_reachable else worker.id)


def without_broker(tx: Transaction, among: Iterable[Worker]) -> list[Worker]:
    """The protected workers that say that they cannot reach their app's broker."""
    noted = facts.under(tx, facts.NO_BROKER)
    return [each for each in among if noted.get(each.name) == each.id]


def _live(tx: Transaction, condition: ColumnElement[bool]) -> list[Worker]:
    found = tx.execute(
        select(workers).where(workers.c.alive_until > NOW, condition).order_by(workers.c.started_at)
    )
    return [
        Worker(
            row.id,
            row.name,
            row.machine,
            row.temporary,
            row.concurrency,
            json.loads(row.serves),
            json.loads(row.broker_queues),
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


def recorded_limits(tx: Transaction, pipeline: str) -> Limits:
    """As the newest worker defines them."""
    stored = tx.execute(select(pipelines.c.policy).where(pipelines.c.name == pipeline)).scalar()
    return policy.load(stored).limits if stored else UNLIMITED
