"""Picks the due jobs that have no message yet, for one worker to publish."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from sqlalchemy import and_, bindparam, func, or_, select, true, update

from brakeline.core import policy
from brakeline.core.limits import UNLIMITED, Limits
from brakeline.core.messages import Message, broker_queue_for
from brakeline.core.policy import TASK_PHASE, UNDO
from brakeline.ledger import limits, outages, rows, worker_registry
from brakeline.ledger.database import NOW, Transaction, reading, transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs, pipelines
from brakeline.ledger.turns import Turns
from brakeline.ledger.worker_registry import Worker

BATCH = 500

_PICKING = select(
    *jobs.c["id", "attempt", "version", "phase", "priority", "owner", "machine", "policy", "partition"]
).with_for_update(skip_locked=True, key_share=True)
_MARK = update(jobs).where(jobs.c.id.in_(bindparam("sent", expanding=True)))
_ONE_WITH_UNSENT = (
    select(jobs.c.pipeline)
    .where(jobs.c.pipeline.in_(bindparam("names", expanding=True)), rows.UNSENT)
    .limit(1)
)
_SLOTS_COUNTED_FOR, _SLOW_ROUND, _LONGEST_REST = 5.0, 0.05, 2.0  # seconds


@dataclass(frozen=True)
class Route:
    """How one worker defines a pipeline's queue and limits."""

    queue: str
    limits: Limits = UNLIMITED
    has_outage_brake: bool = False


class _Source:
    """The jobs of one pipeline that one worker can run."""

    def __init__(self, worker: Worker, pipeline: str, route: Route) -> None:
        self._pipeline, self._route = pipeline, route
        self._runnable = runnable = and_(
            jobs.c.pipeline == pipeline,
            jobs.c.phase.in_(worker.serves[pipeline]),
            jobs.c.owner == worker.id if worker.temporary else jobs.c.owner.is_(None),
            or_(jobs.c.machine.is_(None), jobs.c.machine == worker.machine),
            ~select(pipelines.c.name).where(pipelines.c.name == pipeline, pipelines.c.paused).exists(),
            rows.UNDO_MAY_START if pipeline.endswith(UNDO) else true(),
        )
        self._turns = Turns(pipeline, route.limits, runnable, _PICKING)
        self._left = select(*limits.room(pipeline, route.limits).values())
        # Only messages that this worker could claim hold room: one for a phase that is gone, or for a
        # locked job, must not stop the pipeline. The claim is the real gate; this only spares it refusals.
        highest = select(jobs.c.priority).where(runnable, rows.UNSENT).correlate(None)
        highest = highest.order_by(jobs.c.priority.desc()).limit(1)
        on_the_way = select(jobs.c.id).where(
            *(runnable, jobs.c.broker_queue.is_not(None)),
            jobs.c.priority >= highest.scalar_subquery(),  # the broker lets a higher one pass the others
        )
        claimable = on_the_way.limit(bindparam("most")).with_for_update(read=True, skip_locked=True)
        self._on_the_way = select(func.count()).select_from(claimable.subquery())
        self.rests_until = 0.0

    def _room(self, tx: Transaction) -> int:
        if not self._left.selected_columns:
            return BATCH
        room: int = min(BATCH, *tx.execute(self._left).one())
        return room - tx.execute(self._on_the_way, {"most": room}).scalar_one() if room > 0 else 0

    def _allowances(self, tx: Transaction) -> dict[str, int]:
        """By phase, less the messages that are already on their way."""
        found = outages.allowances(tx, self._pipeline) if self._route.has_outage_brake else {}
        for phase, count in found.items():
            sent = (
                self._runnable,
                jobs.c.phase == phase,
                jobs.c.broker_queue.is_not(None),
                jobs.c.due_at <= NOW,
            )
            found[phase] -= len(tx.execute(select(jobs.c.id).where(*sent).limit(count)).all())
        return found

    def has_any(self, tx: Transaction) -> bool:
        held = [phase for phase, count in self._allowances(tx).items() if not count]
        others = select(jobs.c.id).where(self._runnable, rows.UNSENT, jobs.c.phase.not_in(held))
        return bool(self._room(tx) and tx.execute(others.limit(1)).first())

    def pick(self, tx: Transaction, window: int) -> list[JobRow]:
        found: list[JobRow] = []
        if not (room := self._room(tx)):
            return found
        for phase, count in (bounded := self._allowances(tx)).items():
            due = _PICKING.where(self._runnable, rows.UNSENT, jobs.c.phase == phase, self._turns.may_start)
            # Whatever its priority, a job that has been a probe goes to the back.
            found += tx.execute(due.order_by(jobs.c.due_at).limit(min(count, room - len(found))))
        return found + self._turns.take(tx, list(bounded), room - len(found), window)


class Outbox:
    """A worker publishes only what it can run itself, so no message is sent that nobody would take."""

    def __init__(self, worker: Worker, routes: Mapping[str, Route]) -> None:
        self.worker, self.routes = worker, routes
        self._source = cache(lambda name: _Source(worker, name, routes[name]))
        self._workers: tuple[float, list[Worker]] = (0, [])
        # One statement however many there are: an app has hundreds of tasks, all recorded as pipelines.
        has_unsent = select(jobs.c.id).where(jobs.c.pipeline == pipelines.c.name, rows.UNSENT).exists()
        tasks = [name for name in routes if TASK_PHASE in worker.serves[name]]
        self._ready_tasks = select(pipelines.c.name).where(
            pipelines.c.name.in_(tasks), ~pipelines.c.paused, has_unsent
        )
        self._has_tasks = bool(tasks)
        self._pipelines = [name for name in routes if name not in tasks]

    def take(self) -> list[Message]:
        """Mark a batch as published and return it. With no job due, a round is one read."""
        with reading() as tx:
            ready = list(tx.execute(self._ready_tasks).scalars()) if self._has_tasks else []
            others = self._pipelines.copy()
            while others and (name := tx.execute(_ONE_WITH_UNSENT, {"names": others}).scalar()):
                ready.append(name)
                others.remove(name)
            if not tx.on_postgres:  # where a transaction that takes nothing would still hold up every writer
                ready = [name for name in ready if self._source(name).has_any(tx)]
        return [message for name in ready for message in self._take_unless_resting(name)]

    def _take_unless_resting(self, pipeline: str) -> list[Message]:
        """Passing over thousands of held partitions takes long, so it rests after finding none open."""
        source, bounds = self._source(pipeline), self.routes[pipeline].limits
        if (started := time.monotonic()) < source.rests_until:
            return []
        taken, took = self.take_from(pipeline), time.monotonic() - started
        if not taken and took > _SLOW_ROUND and (bounds.partition_limit or bounds.partition_rate):
            source.rests_until = started + min(10 * took, _LONGEST_REST)
        return taken

    def _window(self, tx: Transaction, pipeline: str) -> int:
        """Enough messages to keep every slot busy, and so few that a new partition is soon served."""
        if time.monotonic() > self._workers[0]:
            self._workers = time.monotonic() + _SLOTS_COUNTED_FOR, worker_registry.alive(tx)
        return max(8, 2 * sum(each.concurrency for each in self._workers[1] if pipeline in each.serves))

    def take_from(self, pipeline: str) -> list[Message]:
        source, queue = self._source(pipeline), self.routes[pipeline].queue
        with transaction() as tx:
            messages = [
                Message(
                    job.id,
                    job.attempt,
                    job.version,
                    pipeline,
                    job.phase,
                    job.priority,
                    policy.load(job.policy).queue
                    if job.phase == TASK_PHASE
                    else broker_queue_for(queue, job.owner, job.machine),
                )
                for job in source.pick(tx, self._window(tx, pipeline))
            ]
            for broker_queue in {message.broker_queue for message in messages}:
                sent = [message.job_id for message in messages if message.broker_queue == broker_queue]
                tx.execute(_MARK, {"sent": sent, "broker_queue": broker_queue})
        return messages
