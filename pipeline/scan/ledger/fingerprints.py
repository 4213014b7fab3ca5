"""The scan's cache: a fingerprint for each file content, and the indexes of scans and reviews."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from brakeline.ledger.database import NOW, reading, transaction, upsert
from brakeline.ledger.rows import slices
from brakeline.pipeline.scan.tables import fingerprints as table

_KEYS_AT_ONCE = 500
# Updating a row rewrites its data, so the time of last use is kept only to the hour.
_FRESH_SECONDS = 3600

_WANTED = table.c.key.in_(sa.bindparam("keys", expanding=True))


@dataclass(frozen=True)
class Usage:
    entries: int
    bytes: int


def put(made: Mapping[str, bytes]) -> None:
    if not made:
        return
    # In key order, so that two workers storing the same files cannot deadlock.
    rows = [{"key": key, "size": len(data), "data": data} for key, data in sorted(made.items())]
    with transaction() as tx:
        insert = upsert(tx, table).values(used_at=NOW)
        replaced = {name: insert.excluded[name] for name in ("size", "used_at", "data")}
        tx.execute(insert.on_conflict_do_update(index_elements=["key"], set_=replaced), rows)


def get(keys: Collection[str]) -> dict[str, bytes]:
    query = sa.select(table.c.key, table.c.data).where(_WANTED)
    with reading() as tx:
        return {row.key: row.data for some in _slices(keys) for row in tx.execute(query, {"keys": some})}


def touch(keys: Collection[str]) -> set[str]:
    """Those of `keys` that are stored. They count as used now."""
    query = sa.select(table.c.key, (table.c.used_at < NOW - _FRESH_SECONDS).label("old")).where(_WANTED)
    with reading() as tx:
        stale = {row.key: row.old for some in _slices(keys) for row in tx.execute(query, {"keys": some})}
    for some in _slices([key for key, old in stale.items() if old]):
        with transaction() as tx:
            tx.execute(sa.update(table).where(_unlocked(some)).values(used_at=NOW))
    return set(stale)


def usage() -> Usage:
    query = sa.select(sa.func.count().label("entries"), sa.func.sum(table.c.size).label("size"))
    with reading() as tx:
        row = tx.execute(query).one()
    return Usage(row.entries, row.size or 0)


def trim(limit: int) -> int:
    """Delete the longest unused until `limit` bytes are left, and return how many went."""
    if usage().bytes <= limit:
        return 0
    kept = sa.func.sum(table.c.size).over(order_by=(table.c.used_at.desc(), table.c.key)).label("kept")
    ranked = sa.select(table.c.key, kept).subquery()
    with reading() as tx:
        doomed = list(tx.execute(sa.select(ranked.c.key).where(ranked.c.kept > limit)).scalars())
    deleted = 0
    for some in _slices(doomed):
        with transaction() as tx:
            deleted += tx.execute(sa.delete(table).where(_unlocked(some))).rowcount
    return deleted


def _unlocked(keys: Sequence[str]) -> sa.ColumnElement[bool]:
    """Leaves out rows that another worker is writing: they are in use, and waiting could deadlock."""
    free = sa.select(table.c.key).where(table.c.key.in_(keys)).with_for_update(skip_locked=True)
    return table.c.key.in_(free.correlate(None))


def _slices(keys: Collection[str]) -> Iterator[Sequence[str]]:
    return slices(sorted(keys), _KEYS_AT_ONCE)
