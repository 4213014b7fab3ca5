"""Counts what limits and rates bound. The claim is the gate, and the dispatcher only spares it refusals."""

from functools import lru_cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    Executable,
    ScalarSelect,
    Text,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    update,
)
from sqlalchemy.ext.compiler import compiles

from brakeline.core.limits import Limits, Rate
from brakeline.ledger.database import NOW, Transaction, reading, transaction
from brakeline.ledger.tables import jobs, starts

_OTHER = jobs.alias("other")
_PARTITION = select(jobs.c.partition).where(jobs.c.id == bindparam("job"))
_GO_AHEAD = (
    update(jobs).where(jobs.c.id == bindparam("job"), jobs.c.turn > 0).values(turn=jobs.c.turn - 2.0**32)
)
_COUNT_START = insert(starts).values(until=NOW + bindparam("seconds", type_=Double))


class _Arrival(ColumnElement[int]):
    """Breaks a tie. SQLite's clock counts only milliseconds, so there it must be by order of arrival."""

    inherit_cache = True


@compiles(_Arrival)
def _arrival(_element: _Arrival, compiler: Any, **_options: Any) -> str:
    return f"{_OTHER.name}.{'rowid' if compiler.dialect.name == 'sqlite' else 'id'}"


def running(pipeline: str, partition: Any = None) -> ScalarSelect[int]:
    count = select(func.count()).where(_OTHER.c.pipeline == pipeline, _OTHER.c.lease.is_not(None))
    count = count if partition is None else count.where(_OTHER.c.partition == partition)
    return count.correlate_except(_OTHER).scalar_subquery()


def starts_left(pipeline: str, partition: Any, rate: Rate) -> ColumnElement[int]:
    recent = (starts.c.pipeline == pipeline, starts.c.partition == partition, starts.c.until > NOW)
    return rate.starts - select(func.count()).where(*recent).correlate_except(starts).scalar_subquery()


def first_in_line(pipeline: str, partition: Any) -> ScalarSelect[str]:
    """The id of the job that holds a partition under a limit of 1, from its submission to its end."""
    line = select(_OTHER.c.id).where(
        *(_OTHER.c.pipeline == pipeline, _OTHER.c.partition == partition),
        *(_OTHER.c.partition != literal_column("''"), _OTHER.c.ended_at.is_(None)),
    )
    ordered = line.order_by(_OTHER.c.turn, _OTHER.c.position, _Arrival())
    return ordered.limit(1).correlate_except(_OTHER).scalar_subquery()


def room(pipeline: str, limits: Limits, partition: Any = None) -> dict[str, ColumnElement[int]]:
    """How many more may start under each option that is set: in the pipeline, or in that partition."""
    found = {}
    limit, rate = (
        (limits.limit, limits.rate) if partition is None else (limits.partition_limit, limits.partition_rate)
    )
    if limit:
        found["limit"] = limit - running(pipeline, partition)
    if rate:
        found["rate"] = starts_left(pipeline, "" if partition is None else partition, rate)
    return found


@lru_cache(maxsize=1024)
def _closed(pipeline: str, limits: Limits, is_partitioned: bool) -> Executable:
    """Whether each option holds the job. Building it would cost a claim more than running it does."""
    closed, key = (
        {name: left <= 0 for name, left in room(pipeline, limits).items()},
        bindparam("key", type_=Text),
    )
    if is_partitioned:
        closed |= {f"partition_{name}": left <= 0 for name, left in room(pipeline, limits, key).items()}
    if is_partitioned and limits.partition_limit == 1:
        closed["partition_limit"] |= first_in_line(pipeline, key) != bindparam("job")
    return select(*(holds.label(name) for name, holds in closed.items()))


def holding(tx: Transaction, job_id: str, pipeline: str, partition: str, limits: Limits) -> str | None:
    """The option that keeps this job from starting now, if one does."""
    if not (limits.limit or limits.rate or (partition and limits)):
        return None
    found = tx.execute(_closed(pipeline, limits, bool(partition)), {"job": job_id, "key": partition})
    return next((name for name, holds in found.mappings().one().items() if holds), None)


def admits(tx: Transaction, job_id: str, pipeline: str, limits: Limits) -> bool:
    partition = ""
    if limits.partition_limit or limits.partition_rate:
        partition = tx.execute(_PARTITION, {"job": job_id}).scalar() or ""
    # Without the lock, two claims would each count before the other committed.
    if limits.limit or limits.rate:
        tx.lock(f"limit:{pipeline}")
    elif partition:
        tx.lock(f"limit:{pipeline}:{partition}")
    return holding(tx, job_id, pipeline, partition, limits) is None


def note_start(
    tx: Transaction, job_id: str, pipeline: str, partition: str, lease: str, limits: Limits
) -> None:
    if partition and limits.partition_limit == 1:
        # The holder goes ahead of any job that is yet to come. Holders keep their order among themselves, so
        # two whose children need each other's lock cannot wait for ever.
        tx.execute(_GO_AHEAD, {"job": job_id})
    for key, rate in ({partition: limits.partition_rate} | {"": limits.rate}).items():
        if rate:
            counted = {"pipeline": pipeline, "partition": key, "lease": lease, "seconds": rate.seconds}
            tx.execute(_COUNT_START, counted)


def forget_old_starts() -> None:
    with reading() as tx:
        if tx.execute(select(starts.c.until).where(starts.c.until <= NOW).limit(1)).first() is None:
            return
    with transaction() as tx:
        tx.execute(delete(starts).where(starts.c.until <= NOW))
