"""Counts what leaves the jobs table, so that totals since the installation began never fall."""

from collections import Counter
from collections.abc import Iterable

from brakeline.ledger.database import Transaction, upsert
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import pruned_counts


def _add(tx: Transaction, pipeline: str, status: str, endings: int, retries: int) -> None:
    row = upsert(tx, pruned_counts).values(pipeline=pipeline, status=status, endings=endings, retries=retries)
    more = {"endings": pruned_counts.c.endings + endings, "retries": pruned_counts.c.retries + retries}
    tx.execute(row.on_conflict_do_update(index_elements=["pipeline", "status"], set_=more))


def keep_endings(tx: Transaction, gone: Iterable[JobRow], with_retries: bool) -> None:
    """A pruned job takes its retries with it. One that is retried keeps them on its row."""
    endings: Counter[tuple[str, str]] = Counter()
    retries: Counter[tuple[str, str]] = Counter()
    for job in gone:
        endings[job.pipeline, job.status] += 1
        retries[job.pipeline, job.status] += (job.attempt - 1) * with_retries
    for key in sorted(endings):  # in one order, so that two callers cannot deadlock
        _add(tx, *key, endings[key], retries[key])
