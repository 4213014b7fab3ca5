"""Picks the due jobs that have no message yet, for one worker to publish."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

from sqlalchemy import ColumnElement, and_, func, or_, select, true, update

from brakeline.core import policy
from brakeline.core.limits import UNLIMITED, Limits
from brakeline.core.messages import Message, broker_queue_for
from brakeline.core.policy import TASK_PHASE, UNDO
from brakeline.core.states import Status
from brakeline.ledger import limits, outages, rows, worker_registry
from brakeline.ledger.database import NOW, Transaction, reading, transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs, pipelines
from brakeline.ledger.turns import Turns
from brakeline.ledger.worker_registry import Worker

BATCH = 500

_QUEUED = rows.has_status(Status.QUEUED)
_UNSENT = and_(_QUEUED, jobs.c.broker_queue.is_(None), jobs.c.due_at <= NOW, ~rows.LATE)
_SLOTS_COUNTED_FOR, _SLOW_ROUND, _LONGEST_REST = 5.0, 0.05, 2.0  # seconds


@dataclass(frozen=True)
class Route:
    """How one worker defines a pipeline's queue and limits."""

    queue: str
    limits: Limits = UNLIMITED
    has_outage_brake: bool = False


class Outbox:
    """A worker publishes only what it can run itself, so no message is sent that nobody would take."""

    def __init__(self, worker: Worker, routes: Mapping[str, Route]) -> None:
        self.worker, self.routes = worker, routes
        self._rests: dict[str, float] = {}
        self._turns: dict[str, Turns] = {}
        self._workers: tuple[float, list[Worker]] = (0, [])
        # One statement however many there are: an app has hundreds of tasks, all recorded as pipelines.
        has_unsent = select(jobs.c.id).where(jobs.c.pipeline == pipelines.c.name, _UNSENT).exists()
        tasks = [name for name in routes if TASK_PHASE in worker.serves[name]]
        self._ready_tasks = select(pipelines.c.name).where(
            pipelines.c.name.in_(tasks), ~pipelines.c.paused, has_unsent
        )
        self._has_tasks = bool(tasks)
        self._pipelines = [name for name in routes if name not in tasks]
        # Asked first, since it is much cheaper to plan than a subquery for each pipeline.
        self._anything = select(jobs.c.id).where(jobs.c.pipeline.in_(self._pipelines), _UNSENT).limit(1)
        self._ready_pipelines = select(
            *(
                select(jobs.c.id).where(self._runnable(name), _UNSENT).exists().label(f"p{index}")
                for index, name in enumerate(self._pipelines)
            )
        )

    def _runnable(self, pipeline: str) -> ColumnElement[bool]:
        worker = self.worker
        return and_(
            jobs.c.pipeline == pipeline,
            jobs.c.phase.in_(worker.serves[pipeline]),
            jobs.c.owner == worker.id if worker.temporary else jobs.c.owner.is_(None),
            or_(jobs.c.machine.is_(None), jobs.c.machine == worker.machine),
            ~select(pipelines.c.name).where(pipelines.c.name == pipeline, pipelines.c.paused).exists(),
            rows.UNDO_MAY_START if pipeline.endswith(UNDO) else true(),
        )

    def take(self) -> list[Message]:
        """Mark a batch as published and return it. An idle round is one read and no write."""
        with reading() as tx:
            ready = list(tx.execute(self._ready_tasks).scalars()) if self._has_tasks else []
            if self._pipelines and tx.execute(self._anything).first():
                ready += compress(self._pipelines, tx.execute(self._ready_pipelines).one())
            ready = [name for name in ready if self._room(tx, name) and self._has_unheld(tx, name)]
        return [message for name in ready for message in self._take_unless_resting(name)]

    def _take_unless_resting(self, pipeline: str) -> list[Message]:
        """Passing over thousands of held partitions takes long, so it rests after finding none open."""
        if (started := time.monotonic()) < self._rests.get(pipeline, 0):
            return []
        if not (taken := self.take_from(pipeline)) and (took := time.monotonic() - started) > _SLOW_ROUND:
            self._rests[pipeline] = started + min(10 * took, _LONGEST_REST)
        return taken

    def _room(self, tx: Transaction, pipeline: str) -> int:
        if not (left := limits.room(pipeline, self.routes[pipeline].limits)):
            return BATCH
        # Only messages that this worker could claim hold room: one for a phase that is gone, or for a
        # locked job, must not stop the pipeline. The claim is the real gate; this only spares it refusals.
        highest = select(jobs.c.priority).where(self._runnable(pipeline), _UNSENT).correlate(None)
        highest = highest.order_by(jobs.c.priority.desc()).limit(1)
        on_the_way = select(jobs.c.id).where(
            *(self._runnable(pipeline), jobs.c.broker_queue.is_not(None)),
            jobs.c.priority >= highest.scalar_subquery(),  # the broker lets a higher one pass the others
        )
        room: int = min(BATCH, *tx.execute(select(*left.values())).one())
        if room > 0:
            claimable = on_the_way.limit(room).with_for_update(read=True, skip_locked=True).subquery()
            room -= tx.execute(select(func.count()).select_from(claimable)).scalar_one()
        return max(0, room)

    def _allowances(self, tx: Transaction, pipeline: str) -> dict[str, int]:
        """By phase, less the messages that are already on their way."""
        found = outages.allowances(tx, pipeline) if self.routes[pipeline].has_outage_brake else {}
        for phase, count in found.items():
            sent = (
                self._runnable(pipeline),
                jobs.c.phase == phase,
                jobs.c.broker_queue.is_not(None),
                jobs.c.due_at <= NOW,
            )
            found[phase] -= len(tx.execute(select(jobs.c.id).where(*sent).limit(count)).all())
        return found

    def _has_unheld(self, tx: Transaction, pipeline: str) -> bool:
        held = [phase for phase, count in self._allowances(tx, pipeline).items() if not count]
        others = select(jobs.c.id).where(self._runnable(pipeline), _UNSENT, jobs.c.phase.not_in(held))
        return not held or tx.execute(others.limit(1)).first() is not None

    def _window(self, tx: Transaction, pipeline: str) -> int:
        """Enough messages to keep every slot busy, and so few that a new partition is soon served."""
        if time.monotonic() > self._workers[0]:
            self._workers = time.monotonic() + _SLOTS_COUNTED_FOR, worker_registry.alive(tx)
        return max(8, 2 * sum(each.concurrency for each in self._workers[1] if pipeline in each.serves))

    def take_from(self, pipeline: str) -> list[Message]:
        runnable = self._runnable(pipeline)
        if (turns := self._turns.get(pipeline)) is None:
            turns = self._turns[pipeline] = Turns(pipeline, self.routes[pipeline].limits, runnable, _UNSENT)
        with transaction() as tx:
            due = (
                select(jobs.c.id, jobs.c.attempt, jobs.c.version, jobs.c.phase, jobs.c.priority)
                .add_columns(jobs.c.owner, jobs.c.machine, jobs.c.policy, jobs.c.partition)
                .where(runnable, _UNSENT)
                .with_for_update(skip_locked=True, key_share=True)
            )
            room, bounded = self._room(tx, pipeline), self._allowances(tx, pipeline)
            found: list[JobRow] = []
            for phase, count in bounded.items():
                # Whatever its priority, a job that has been a probe goes to the back.
                found += tx.execute(
                    due.where(jobs.c.phase == phase, turns.may_start)
                    .order_by(jobs.c.due_at)
                    .limit(min(count, room - len(found)))
                )
            free, room = jobs.c.phase.not_in(bounded) if bounded else true(), room - len(found)
            found += turns.take(tx, due, free, room, self._window(tx, pipeline))
            queue = self.routes[pipeline].queue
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
                for job in found
            ]
            for broker_queue in {message.broker_queue for message in messages}:
                sent = [message.job_id for message in messages if message.broker_queue == broker_queue]
                tx.execute(update(jobs).where(jobs.c.id.in_(sent)).values(broker_queue=broker_queue))
        return messages
