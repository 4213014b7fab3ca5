"""Gives each periodic entry one round a slot, however many beats or stale ticks ask for it."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, or_, select, update

from brakeline.ledger import worker_registry
from brakeline.ledger.database import NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.tables import ticks

TRIES = 3


@dataclass(frozen=True)
class Tick:
    last_at: float
    next_at: float


def _abandoned(worker_id: str) -> ColumnElement[bool]:
    """A worker runs one round at a time, so a slot that it finds in its own name is abandoned too."""
    return and_(
        ticks.c.worker.is_not(None),
        or_(ticks.c.worker == worker_id, ticks.c.worker.not_in(worker_registry.LIVE_IDS)),
    )


def take_slot(name: str, every: float, offset: float | None, worker_id: str) -> bool:
    """True for the first asker in a slot, and for the next if that one's round did not `finish`.

    With `offset`, slots start that far into each period of UTC.
    """
    with transaction() as tx:
        tx.lock(f"tick:{name}")
        now = tx.now()
        last = latest(tx).get(name)
        # A period that was shortened since the last round takes effect now.
        due = min(last.next_at, last.last_at + every * 1.1) if last else now
        # Delivery times wobble, so a tick that beat sent one period later may arrive a little early.
        if now < due - (every / 10 if offset is None else 0):
            again = update(ticks).where(ticks.c.name == name, _abandoned(worker_id))
            return bool(tx.execute(again.values(worker=worker_id, tries=ticks.c.tries + 1)).rowcount)
        next_at = max(now, due) + every if offset is None else now - (now - offset) % every + every
        row = {"last_at": now, "next_at": next_at, "worker": worker_id, "tries": 1}
        tx.execute(
            upsert(tx, ticks)
            .values(name=name, **row)
            .on_conflict_do_update(index_elements=["name"], set_=row)
        )
        return True


def finish(name: str, worker_id: str, succeeded: bool) -> None:
    mine = update(ticks).where(ticks.c.name == name, ticks.c.worker == worker_id)
    with transaction() as tx:
        tx.execute(mine.values(worker=None if succeeded else ""))


def to_try_again(worker_id: str) -> list[str]:
    """The entries whose round failed or lost its worker. Past `TRIES`, only a tick tries one again."""
    with reading() as tx:
        return list(
            tx.execute(select(ticks.c.name).where(_abandoned(worker_id), ticks.c.tries < TRIES)).scalars()
        )


def note(name: str) -> None:
    """Record that something which has no schedule happened now."""
    row = {"last_at": NOW, "next_at": NOW}
    with transaction() as tx:
        noted = upsert(tx, ticks).values(name=name, **row)
        tx.execute(noted.on_conflict_do_update(index_elements=["name"], set_=row))


def latest(tx: Transaction) -> dict[str, Tick]:
    return {row.name: Tick(row.last_at, row.next_at) for row in tx.execute(select(ticks))}
