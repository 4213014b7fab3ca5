"""Gives each periodic entry one round a slot, however many beats or stale ticks ask for it."""

from dataclasses import dataclass

from sqlalchemy import select, update

from brakeline.ledger.database import NOW, Transaction, transaction, upsert
from brakeline.ledger.tables.engine import ticks


@dataclass(frozen=True)
class Tick:
    last_at: float
    next_at: float


def take_slot(name: str, every: float, offset: float | None = None) -> bool:
    """True for the first asker in a slot. With `offset`, slots start that far into each period of UTC."""
    with transaction() as tx:
        tx.lock(f"tick:{name}")
        now = tx.now()
        last = latest(tx).get(name)
        # A period that was shortened since the last round takes effect now.
        due = min(last.next_at, last.last_at + every * 1.1) if last else now
        # Delivery times wobble, so a tick that beat sent one period later may arrive a little early.
        if now < due - (every / 10 if offset is None else 0):
            return False
        next_at = max(now, due) + every if offset is None else now - (now - offset) % every + every
        row = {"last_at": now, "next_at": next_at}
        tx.execute(
            upsert(tx, ticks)
            .values(name=name, **row)
            .on_conflict_do_update(index_elements=["name"], set_=row)
        )
        return True


def note(name: str) -> None:
    """Record that something which has no schedule happened now."""
    row = {"last_at": NOW, "next_at": NOW}
    with transaction() as tx:
        noted = upsert(tx, ticks).values(name=name, **row)
        tx.execute(noted.on_conflict_do_update(index_elements=["name"], set_=row))


def give_back(name: str) -> None:
    """The round failed, so the next tick may try again."""
    with transaction() as tx:
        tx.execute(update(ticks).where(ticks.c.name == name).values(next_at=ticks.c.last_at))


def latest(tx: Transaction) -> dict[str, Tick]:
    return {row.name: Tick(row.last_at, row.next_at) for row in tx.execute(select(ticks))}
