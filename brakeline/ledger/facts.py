"""Small things that the processes of an installation tell each other, each with its time."""

import secrets
from functools import lru_cache

from sqlalchemy import select

from brakeline.ledger.database import NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.tables import facts
from brakeline.settings import settings

PRUNED_UNTIL = "pruned until"
PRUNE_ROUND = "prune round"
NO_BROKER = "no broker:"  # before a protected worker's name
PLAIN_WORKERS = "plain workers:"  # before a queue's name


def note(tx: Transaction, name: str, value: str = "") -> None:
    row = {"value": value, "noted_at": NOW}
    tx.execute(
        upsert(tx, facts).values(name=name, **row).on_conflict_do_update(index_elements=["name"], set_=row)
    )


def read(tx: Transaction, name: str, within: float = 1e12) -> str | None:
    return tx.execute(
        select(facts.c.value).where(facts.c.name == name, facts.c.noted_at > NOW - within)
    ).scalar()


def under(tx: Transaction, prefix: str, within: float = 1e12) -> dict[str, str]:
    recent = select(facts).where(facts.c.name.startswith(prefix), facts.c.noted_at > NOW - within)
    return {row.name.removeprefix(prefix): row.value for row in tx.execute(recent)}


def times(tx: Transaction, prefix: str) -> dict[str, float]:
    """When each of those under the prefix was noted."""
    found = tx.execute(select(facts).where(facts.c.name.startswith(prefix)))
    return {row.name.removeprefix(prefix): row.noted_at for row in found}


def ledger_id() -> str:
    return _ledger_id(settings())


@lru_cache(maxsize=1)
def _ledger_id(_settings: object) -> str:
    with reading() as tx:
        if found := read(tx, "ledger id"):
            return found
    with transaction() as tx:
        row = upsert(tx, facts).values(name="ledger id", value=secrets.token_hex(6), noted_at=NOW)
        tx.execute(row.on_conflict_do_nothing())
        return str(read(tx, "ledger id"))
