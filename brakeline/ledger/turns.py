"""Picks a pipeline's next jobs so that its partitions take turns.

They wait in the ledger, since a broker would deliver them in the order they came. The cost of a round grows
with the partitions that it passes over, and not with the jobs that wait in them.
"""

from collections import Counter
from typing import Any

from sqlalchemy import ColumnElement, Integer, Select, Text, and_, bindparam, literal, or_, select, true

from brakeline.core.limits import Limits
from brakeline.ledger import limits, rows
from brakeline.ledger.database import Transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs

_WANTED = jobs.c.phase.not_in(bindparam("held", expanding=True))
_MOST, _PRIORITY = bindparam("most", type_=Integer), bindparam("level", type_=Integer)
_KEY = bindparam("key", type_=Text)


class Turns:
    """Each dispatcher goes round the partitions by itself, and remembers only where it is.

    Its queries are built once, since building them costs more than running them.
    """

    def __init__(
        self, pipeline: str, bounds: Limits, runnable: ColumnElement[bool], picking: Select[Any]
    ) -> None:
        self._pipeline, self._limits = pipeline, bounds
        self._last: dict[int, str] = {}  # by priority
        live = select(jobs.c.id).where(jobs.c.pipeline == pipeline, rows.PARTITIONED, rows.LIVE)
        self._any_partition = live.order_by(jobs.c.partition, jobs.c.turn).limit(1)
        # A message that this worker could not claim takes no room.
        sent = select(jobs.c.priority, jobs.c.partition).where(
            runnable, rows.PARTITIONED, jobs.c.broker_queue.is_not(None)
        )
        sent = sent.order_by(jobs.c.priority.desc()).limit(_MOST)
        self._sent = sent.with_for_update(read=True, skip_locked=True)
        unsent = and_(runnable, rows.UNSENT, _WANTED)
        below = select(jobs.c.priority).where(unsent, jobs.c.priority < _PRIORITY)
        self._next_level = below.order_by(jobs.c.priority.desc()).limit(1)
        due = and_(unsent, jobs.c.priority == _PRIORITY)
        self._open_after = self._open(due).limit(_MOST)
        self._any_without = select(jobs.c.id).where(due, jobs.c.partition == "").limit(1)
        ordered = picking.where(due).order_by(jobs.c.due_at, jobs.c.position).limit(_MOST)
        self._of_partition = ordered.where(jobs.c.partition == _KEY, self._is_first(_KEY))
        self._without = ordered.where(
            jobs.c.partition == "", jobs.c.id.not_in(bindparam("but", expanding=True))
        )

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

    def _open(self, due: ColumnElement[bool]) -> Select[Any]:
        """The partitions after a key that may start a job, with their room. Each enters the index once."""

        def following(key: Any) -> Any:
            found = select(jobs.c.partition).where(due, jobs.c.partition > key).order_by(jobs.c.partition)
            return found.limit(1).correlate_except(jobs).scalar_subquery()

        walk = select(following(_KEY).label("key")).cte("walk", recursive=True)
        walk = walk.union_all(select(following(walk.c.key)).where(walk.c.key.is_not(None)))
        room = self._room(walk.c.key)
        found = select(walk.c.key, *room).where(walk.c.key.is_not(None), *(left > 0 for left in room))
        if self._limits.partition_limit == 1:
            first = select(literal(1)).where(self._is_first(walk.c.key), due).correlate_except(jobs)
            found = found.where(first.scalar_subquery().is_not(None))
        return found

    def take(self, tx: Transaction, held: list[str], room: int, window: int) -> list[JobRow]:
        """Of the phases not `held`. `window` bounds the partitions' messages at this priority or a higher."""
        has_partitions = tx.execute(self._any_partition).first() is not None
        sent = tx.execute(self._sent, {"most": window}).all() if has_partitions else []
        found: list[JobRow] = []
        given: dict[str, Any] = {"held": held, "level": 2**31 - 1}

        def pick(key: str, most: int) -> None:
            wanted = {"key": key, "most": most, "but": [job.id for job in found]}
            found.extend(tx.execute(self._of_partition if key else self._without, given | wanted))

        while len(found) < room and (priority := tx.execute(self._next_level, given).scalar()) is not None:
            given["level"] = priority
            ahead: Counter[str] = Counter(job.partition for job in found if job.partition)
            ahead.update(key for level, key in sent if level >= priority)
            space = min(room - len(found), window - ahead.total()) * has_partitions
            for key, count in self._shares(tx, given, space, ahead).items():
                pick(key, count)
                self._last[priority] = key
            if len(found) < room:  # no window bounds the jobs that have no partition
                pick("", room - len(found))
        return found

    def _shares(
        self, tx: Transaction, given: dict[str, Any], space: int, ahead: Counter[str]
    ) -> dict[str, int]:
        """How many jobs each partition may send, in turn. Those with none have a turn too, under ""."""
        if space <= 0:
            return {}
        most, last = space + len(ahead), self._last.get(given["level"], "")
        opened: list[Any] = list(tx.execute(self._open_after, given | {"key": last, "most": most}))
        if len(opened) < most and tx.execute(self._any_without, given).first():
            opened.append(("",))
        if len(opened) < most and last:
            opened += tx.execute(self._open_after, given | {"key": "", "most": most})
        # Under a lock, whatever else of the partition is on its way will be refused.
        taken = Counter[str]() if self._limits.partition_limit == 1 else ahead
        room = {key: min((each - taken[key] for each in left), default=space) for key, *left in opened}
        shares: Counter[str] = Counter()
        for turn in range(space):
            shares.update([key for key in room if room[key] > turn][: space - shares.total()])
        return shares
