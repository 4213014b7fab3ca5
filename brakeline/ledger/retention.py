"""Removes what is old, a batch at a time, and leaves whatever a brake counts.

A pruned job keeps a stripped row, so its id stays taken on every path that submits.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from brakeline import plugins
from brakeline.core import ids
from brakeline.core.states import Status
from brakeline.ledger import facts, pruned_counts, rows, schema, worker_registry
from brakeline.ledger.database import Transaction, reading, transaction
from brakeline.ledger.rows import JobRow, slices
from brakeline.ledger.tables import KEPT, PRUNED_VERSION, alerts, jobs, receipts

BATCH = 500
"""Rows in a statement, and jobs in a transaction. A larger tree goes whole, in a transaction of its own."""

_MEMBER = jobs.c["id", "root_id", "pipeline", "status", "attempt", "ended_at", "lease", "created_at"]
_STRIPPED = {"version": PRUNED_VERSION, "payload": "null", "data": "null", "results": ""} | dict.fromkeys(
    (
        "error",
        "carry",
        "failures",
        "fan",
        "supersede_key",
        "rerun_of",
        "follows",
        "owner",
        "machine",
        "sending",
        "message",
        "tell_at",
        "made_by",
        "awaited",
        "trace",
    )
)
_MENDED = jobs.alias("mended")
_MENDS_A_KEPT_JOB = sa.exists().where(
    _MENDED.c.id == jobs.c.rerun_of, _MENDED.c.status != Status.SUCCEEDED, _MENDED.c.version > PRUNED_VERSION
)


def _old_root(cutoff: float) -> sa.ColumnElement[bool]:
    # `+ 0` keeps the planner on the index of `created_at`, which the walk follows.
    return sa.and_(KEPT, jobs.c.created_at <= cutoff, jobs.c.ended_at + 0 <= cutoff, jobs.c.depth == 0)


def has_old_jobs(cutoff: float) -> bool:
    with reading() as tx:
        return tx.execute(sa.select(jobs.c.id).where(_old_root(cutoff)).limit(1)).first() is not None


def _tree_by_tree(tx: Transaction, roots: Sequence[JobRow]) -> dict[str, list[JobRow]]:
    """Each root's jobs, parents before their children."""
    trees, level = defaultdict(list), list(roots)
    while level:  # a fan-out's depth is limited
        for job in level:
            trees[job.root_id].append(job)
        below = (
            sa.select(*_MEMBER).where(jobs.c.parent_id.in_(some))
            for some in slices([j.id for j in level], BATCH)
        )
        level = [child for query in below for child in tx.execute(query)]
    return trees


def _referring_columns() -> dict[bool, list[Any]]:
    """Those whose rows go with a job, by whether their table is an installed plugin's."""
    known = {name for history in schema.histories() for name in history.metadata().tables}
    with reading() as tx:
        keys = sa.inspect(tx.connection).get_multi_foreign_keys()
    found: dict[bool, list[Any]] = {True: [], False: []}
    for (_, table), theirs in keys.items():
        for key in theirs:
            if key["referred_table"] == jobs.name and key["options"].get("ondelete") == "CASCADE":
                found[table in known].append(sa.table(table, sa.column(key["constrained_columns"][0])).c[0])
    return found


def _still_needed(
    tx: Transaction, members: Sequence[JobRow], cutoff: float, unknown: Sequence[Any]
) -> set[str]:
    """Jobs that have not let go, that a plugin's brake counts, or that a younger job may read.

    A plugin that is not installed here cannot be asked, so every job that it refers to stays.
    """
    needed = {job.id for job in members if job.ended_at is None or job.lease is not None}
    younger = jobs.c.ended_at.is_(None) | (jobs.c.ended_at > cutoff)
    for some in slices([job.id for job in members], BATCH):
        for query in (
            *(asked(some) for asked in plugins.installed().hooks("retention", "needed_jobs")),
            *(sa.select(link).where(link.in_(some)) for link in unknown),
            *(sa.select(link).where(link.in_(some), younger) for link in (jobs.c.follows, jobs.c.rerun_of)),
        ):
            needed.update(tx.execute(query).scalars())
    return needed


def _remove(
    tx: Transaction, doomed: Sequence[JobRow], dependents: Sequence[Any], dry_run: bool
) -> Counter[str]:
    removed = Counter(jobs=len(doomed))
    for some in slices([job.id for job in reversed(doomed)], BATCH):  # children first
        theirs = receipts.c.job_id.in_(some)
        if dry_run:
            removed["receipts"] += tx.execute(sa.select(sa.func.count()).where(theirs)).scalar_one()
            continue
        removed["receipts"] += tx.execute(sa.delete(receipts).where(theirs)).rowcount
        for column in dependents:
            tx.execute(sa.delete(column.table).where(column.in_(some)))
        # Nobody can submit a derived id, so it needs no row to keep it taken.
        derived = {job_id for job_id in some if ids.DERIVED in job_id}
        tx.execute(sa.delete(jobs).where(jobs.c.id.in_(derived)))
        tx.execute(sa.update(jobs).where(jobs.c.id.in_(set(some) - derived)).values(_STRIPPED))
    if not dry_run:
        pruned_counts.keep_endings(tx, doomed, with_retries=True)
    return removed


def prune_jobs(cutoff: float, dry_run: bool) -> Iterator[Counter[str]]:
    """Yields what each transaction removed. The walk only moves forward, and no new job is that old."""
    after, wanted = (-1.0, ""), 1
    referring = _referring_columns()
    while True:
        with reading() if dry_run else transaction() as tx:
            ahead = (jobs.c.created_at >= after[0], sa.tuple_(jobs.c.created_at, jobs.c.id) > after)
            query = (
                sa.select(*_MEMBER).where(_old_root(cutoff), *ahead).order_by(jobs.c.created_at, jobs.c.id)
            )
            # A retry or a rerun takes the root's lock too, so neither can meet half a tree.
            roots = tx.execute(
                query.limit(wanted) if dry_run else query.limit(wanted).with_for_update(skip_locked=True)
            ).all()
            if not roots:
                return
            trees = _tree_by_tree(tx, roots)
            taken: list[JobRow] = []
            for root in roots:
                if taken and len(taken) + len(trees[root.id]) > BATCH:
                    break
                taken += trees[root.id]
                after = (root.created_at, root.id)
            needed = _still_needed(tx, taken, cutoff, referring[False])
            spared = {job.root_id for job in taken if job.id in needed}
            removed = _remove(
                tx, [job for job in taken if job.root_id not in spared], referring[True], dry_run
            )
            if not dry_run:
                _note_pruned_until(tx, cutoff)
        # As many roots as would fill a batch, if their trees are like these.
        wanted = max(1, min(4 * wanted, BATCH * len(roots) // sum(map(len, trees.values()))))
        yield removed + Counter(kept=len(spared))


def prune_successful_tasks(cutoff: float, dry_run: bool) -> Iterator[int]:
    """They leave no row: Celery lets an id be used again, so none needs to stay taken.

    A rerun stays for as long as the job that it mended, which would otherwise be open to a retry again.
    """
    done = (rows.has_status(Status.SUCCEEDED), KEPT, jobs.c.ended_at.is_not(None), jobs.c.ended_at <= cutoff)
    for name in [name for name, rules in worker_registry.recorded_pipelines().items() if rules.protected]:
        old = (*done, jobs.c.pipeline == name, jobs.c.sending.is_not(None), ~_MENDS_A_KEPT_JOB)
        if dry_run:
            with reading() as tx:
                count = tx.execute(sa.select(sa.func.count()).where(*old)).scalar_one()
            yield count
        while not dry_run:
            with transaction() as tx:
                doomed = tx.execute(
                    sa.select(*_MEMBER).where(*old).limit(BATCH).with_for_update(skip_locked=True)
                ).all()
                if not doomed:
                    break
                tx.execute(sa.delete(receipts).where(receipts.c.job_id.in_([job.id for job in doomed])))
                tx.execute(sa.delete(jobs).where(jobs.c.id.in_([job.id for job in doomed])))
                pruned_counts.keep_endings(tx, doomed, with_retries=True)
                _note_pruned_until(tx, cutoff)
            yield len(doomed)


def _note_pruned_until(tx: Transaction, cutoff: float) -> None:
    """A message that is newer than this, and has no job, was not pruned."""
    facts.note(tx, facts.PRUNED_UNTIL, str(max(cutoff, float(facts.read(tx, facts.PRUNED_UNTIL) or 0))))


def prune_rows(key: sa.Column[Any], old: sa.ColumnElement[bool], dry_run: bool) -> Iterator[int]:
    """Nothing becomes old meanwhile, so the list is read once. Each row is checked again as it goes."""
    with reading() as tx:
        found = tx.execute(sa.select(key).where(old)).scalars().all()
    for some in slices(found, BATCH):
        if dry_run:
            yield len(some)
            continue
        free = sa.select(key).where(key.in_(some), old).with_for_update(skip_locked=True).correlate(None)
        with transaction() as tx:
            removed = tx.execute(sa.delete(key.table).where(key.in_(free))).rowcount
        yield removed


def prune_alerts(cutoff: float, dry_run: bool) -> Iterator[int]:
    return prune_rows(alerts.c.id, (alerts.c.raised_at < cutoff) & ~alerts.c.standing, dry_run)
