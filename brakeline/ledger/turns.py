"""Picks a pipeline's next jobs so that its partitions take turns.

They wait in the ledger, since a broker would deliver them in the order they came. The cost of a round grows
with the partitions that it passes over, and not with the jobs that wait in them.
"""

from collections import Counter
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, literal, or_, select, true

from brakeline.core.limits import Limits
from brakeline.ledger import limits, rows
from brakeline.ledger.database import Transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs


class Turns:
    """Each dispatcher goes round the partitions by itself, and remembers only where it is."""

    def __init__(
        self, pipeline: str, bounds: Limits, runnable: ColumnElement[bool], unsent: ColumnElement[bool]
    ) -> None:
        self._pipeline, self._limits, self._unsent = pipeline, bounds, and_(runnable, unsent)
        self._last: dict[int, str] = {}  # by priority
        live = select(jobs.c.id).where(jobs.c.pipeline == pipeline, rows.PARTITIONED, rows.LIVE)
        self._any_partition = live.order_by(jobs.c.partition, jobs.c.turn).limit(1)
        # A message that this worker could not claim takes no room.
        sent = select(jobs.c.priority, jobs.c.partition).where(
            runnable, rows.PARTITIONED, jobs.c.broker_queue.is_not(None)
        )
        self._sent = sent.order_by(jobs.c.priority.desc()).with_for_update(read=True, skip_locked=True)

    def _room(self, partition: Any) -> list[ColumnElement[int]]:
        return list(limits.room(self._pipeline, self._limits, partition).values())

    def _is_first(self, partition: Any) -> ColumnElement[bool]:
        is_lock = self._limits.partition_limit == 1
        return jobs.c.id == limits.first_in_line(self._pipeline, partition) if is_lock else true()

    @property
    def may_start(self) -> ColumnElement[bool]:
        """Of a job, as far as its partition goes. It is asked of each job, so it suits only a few."""
        key = jobs.c.partition
        return or_(~rows.PARTITIONED, and_(self._is_first(key), *(left > 0 for left in self._room(key))))

    def _open_after(self, due: ColumnElement[bool], after: str) -> Select[Any]:
        """The partitions that may start a job, each with its room. The index is entered once for each."""

        def following(key: Any) -> Any:
            found = select(jobs.c.partition).where(due, jobs.c.partition > key).order_by(jobs.c.partition)
            return found.limit(1).correlate_except(jobs).scalar_subquery()

        walk = select(following(after).label("key")).cte("walk", recursive=True)
        walk = walk.union_all(select(following(walk.c.key)).where(walk.c.key.is_not(None)))
        room = self._room(walk.c.key)
        found = select(walk.c.key, *room).where(walk.c.key.is_not(None), *(left > 0 for left in room))
        if self._limits.partition_limit == 1:
            first = select(literal(1)).where(self._is_first(walk.c.key), due).correlate_except(jobs)
            found = found.where(first.scalar_subquery().is_not(None))
        return found

    def take(
        self, tx: Transaction, picking: Select[Any], wanted: ColumnElement[bool], room: int, window: int
    ) -> list[JobRow]:
        """`window` bounds the partitions' messages in the broker, but for those of a lower priority."""
        has_partitions = tx.execute(self._any_partition).first() is not None
        sent = tx.execute(self._sent.limit(window)).all() if has_partitions else []
        found: list[JobRow] = []
        highest = (
            select(jobs.c.priority).where(self._unsent, wanted).order_by(jobs.c.priority.desc()).limit(1)
        )
        priority = tx.execute(highest).scalar()
        while priority is not None and len(found) < room:
            ahead: Counter[str] = Counter(job.partition for job in found if job.partition)
            ahead.update(key for level, key in sent if level >= priority)
            level = and_(wanted, jobs.c.priority == priority)
            ordered = picking.where(level).order_by(jobs.c.due_at, jobs.c.position)
            space = min(room - len(found), window - ahead.total()) * has_partitions
            for key, count in self._shares(tx, and_(self._unsent, level), priority, space, ahead).items():
                mine = ordered.where(jobs.c.partition == key, self._is_first(key) if key else true())
                found += tx.execute(mine.limit(count))
                self._last[priority] = key
            # No window bounds the jobs that have no partition, so they take the room that is left.
            rest = ordered.where(jobs.c.partition == "", jobs.c.id.not_in([job.id for job in found]))
            found += tx.execute(rest.limit(room - len(found)))
            priority = tx.execute(highest.where(jobs.c.priority < priority)).scalar()
        return found

    def _shares(
        self, tx: Transaction, due: ColumnElement[bool], priority: int, space: int, ahead: Counter[str]
    ) -> dict[str, int]:
        """How many jobs each partition may send, in turn. Those with none have a turn too, under ""."""
        if space <= 0:
            return {}
        most, last = space + len(ahead), self._last.get(priority, "")
        opened: list[Any] = list(tx.execute(self._open_after(due, last).limit(most)))
        if (
            len(opened) < most
            and tx.execute(select(jobs.c.id).where(due, jobs.c.partition == "").limit(1)).first()
        ):
            opened.append(("",))
        if len(opened) < most and last:
            opened += tx.execute(self._open_after(due, "").limit(most))
        # Under a lock, whatever else of the partition is on its way will be refused.
        taken = Counter[str]() if self._limits.partition_limit == 1 else ahead
        room = {key: min((each - taken[key] for each in left), default=space) for key, *left in opened}
        shares: Counter[str] = Counter()
        for turn in range(space):
            shares.update([key for key in room if room[key] > turn][: space - shares.total()])
        return shares
