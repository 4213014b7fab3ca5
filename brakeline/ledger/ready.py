"""Counts the jobs that a new worker could start now, which is the figure to scale by."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import and_, func, literal, or_, select

from brakeline.core import policy
from brakeline.core.limits import Limits
from brakeline.core.states import Status
from brakeline.ledger import limits, outages, rows, tables
from brakeline.ledger.database import NOW, Transaction
from brakeline.ledger.tables import jobs, pipelines

_ANY_WORKERS = and_(rows.LIVE, jobs.c.owner.is_(None), jobs.c.machine.is_(None))
_DUE = and_(rows.has_status(Status.QUEUED), _ANY_WORKERS, jobs.c.due_at <= NOW, ~rows.LATE)


@dataclass
class Demand:
    ready: int = 0
    oldest_seconds: float = 0.0
    running: int = 0


def by_queue(tx: Transaction) -> dict[str, Demand]:
    """With each queue that a worker has recorded, however idle."""
    recorded = {row.name: row for row in tx.execute(select(pipelines))}
    found = defaultdict(Demand, {policy.load(row.policy).queue: Demand() for row in recorded.values()})
    running = select(jobs.c.policy, func.count()).where(rows.has_status(Status.RUNNING), _ANY_WORKERS)
    for stored, count in tx.execute(running.group_by(jobs.c.policy)):
        found[policy.load(stored).queue].running += count
    waiting: dict[str, list[Any]] = defaultdict(list)
    alike = (jobs.c.pipeline, jobs.c.policy)
    due = select(*alike, func.count(), func.min(jobs.c.due_at)).where(_DUE).group_by(*alike)
    for pipeline, *group in tx.execute(due):
        waiting[pipeline].append(group)
    now, troubled = tx.now(), set(tx.execute(select(tables.outages.c.pipeline)).scalars())
    for pipeline, groups in waiting.items():
        if (row := recorded.get(pipeline)) and row.paused:
            continue
        bounds = policy.load(row.policy if row else groups[0][0]).limits  # the claim applies a worker's
        for stored, count, due_at in (
            _startable(tx, pipeline, bounds) if bounds or pipeline in troubled else groups
        ):
            demand = found[policy.load(stored).queue]
            demand.ready += count
            demand.oldest_seconds = max(demand.oldest_seconds, now - due_at)
    return dict(found)


def _startable(tx: Transaction, pipeline: str, bounds: Limits) -> Iterator[tuple[str, int, float]]:
    """Shares out the room under each bound, oldest first. Yields a policy, a count and when it was due."""
    left = limits.room(pipeline, bounds)
    room = min(tx.execute(select(*left.values())).one()) if left else math.inf
    in_phase: dict[str, float] = defaultdict(lambda: math.inf, outages.allowances(tx, pipeline))
    in_partition: dict[str, float] = {"": math.inf}
    for phase, stored, partition, count, due_at, *own in _groups(tx, pipeline, bounds) if room > 0 else ():
        in_partition.setdefault(partition, min(own, default=math.inf))
        if (count := min(count, room, in_phase[phase], in_partition[partition])) > 0:
            room -= count
            in_phase[phase] -= count
            in_partition[partition] -= count
            yield stored, int(count), due_at


def _groups(tx: Transaction, pipeline: str, bounds: Limits) -> list[Any]:
    """The due jobs that the same bounds hold, each with the room in its partition."""
    due = and_(jobs.c.pipeline == pipeline, _DUE)
    if bounds.partition_limit == 1:
        keys = select(jobs.c.partition).where(due).distinct().correlate(None).subquery()
        firsts = select(limits.first_in_line(pipeline, keys.c.partition)).select_from(keys)
        due &= or_(~rows.PARTITIONED, jobs.c.id.in_(firsts))
    by_partition = [jobs.c.partition] if bounds.partition_limit or bounds.partition_rate else []
    key = (by_partition[0] if by_partition else literal("")).label("key")
    alike = (
        select(jobs.c.phase, jobs.c.policy, key, func.count(), func.min(jobs.c.due_at).label("due_at"))
        .where(due)
        .group_by(jobs.c.phase, jobs.c.policy, *by_partition)
        .subquery()
    )
    own = limits.room(pipeline, bounds, alike.c.key).values()
    return list(tx.execute(select(alike, *own).order_by(alike.c.due_at)))
