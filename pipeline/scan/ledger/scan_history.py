"""Each scan's figures for a registered repository, kept after its report is pruned."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from brakeline.core.states import Status
from brakeline.ledger import facts, rows
from brakeline.ledger.database import NOW, Transaction, reading, upsert
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import KEPT, jobs
from brakeline.pipeline.repos.tables import repositories
from brakeline.pipeline.scan.tables import known_copies, scans

_UNREAD = "not scanned:"  # before a repository's name
_WITH_REPORT = sa.select(
    scans,
    sa.exists()
    .where(jobs.c.id == scans.c.job_id, KEPT, rows.has_status(Status.SUCCEEDED))
    .label("has_report"),
)


def _of_registered(table: sa.FromClause) -> sa.ColumnElement[bool]:
    same_place = table.c.location.is_(None) | (table.c.location == repositories.c.location)
    return (table.c.repo == repositories.c.name) & same_place


def record(tx: Transaction, job_id: str, scope: str, repos: Sequence[Mapping[str, Any]]) -> None:
    for repo in repos:
        figures = {name: repo[name] for name in ("commit", "files", "lines", "duplicated_lines")}
        figures |= {name: repo.get(name) for name in ("location", "head", "asked")}
        row = upsert(tx, scans).values(
            repo=repo["name"], job_id=job_id, scanned_at=NOW, scope=scope, **figures
        )
        tx.execute(row.on_conflict_do_nothing())


def swap_marks(tx: Transaction, scope: str, marks: Collection[str]) -> set[str] | None:
    """Store these marks and return the last scan's. None for a scope's first scan."""
    tx.lock(f"copies:{scope}")
    before = tx.execute(sa.select(known_copies.c.marks).where(known_copies.c.scope == scope)).scalar()
    row = upsert(tx, known_copies).values(scope=scope, marks=sorted(marks))
    tx.execute(row.on_conflict_do_update(index_elements=["scope"], set_={"marks": row.excluded.marks}))
    return None if before is None else set(before)


def of_repo(name: str, limit: int) -> Sequence[JobRow]:
    """Newest first."""
    query = (
        _WITH_REPORT.where(scans.c.repo == name, _of_registered(scans))
        .order_by(scans.c.scanned_at.desc())
        .limit(limit)
    )
    with reading() as tx:
        return tx.execute(query).all()


def newest_of_each(own: bool = False) -> dict[str, JobRow]:
    """With `own`, of the scans that nothing set apart."""
    other = scans.alias()
    newest = sa.select(other.c.job_id).where(_of_registered(other))
    if own:
        newest = newest.where(sa.func.coalesce(other.c.asked, "") == "")
    wanted = sa.select(
        repositories.c.name, newest.order_by(other.c.scanned_at.desc()).limit(1).scalar_subquery()
    )
    with reading() as tx:
        found = tx.execute(_WITH_REPORT.where(sa.tuple_(scans.c.repo, scans.c.job_id).in_(wanted)))
        return {row.repo: row for row in found}


def failed(limit: int) -> Sequence[JobRow]:
    """The scans that failed last: `id`, `ended_at`, `error` and `payload`."""
    these = (rows.has_status(Status.FAILED), jobs.c.pipeline == "scan", jobs.c.ended_at.is_not(None), KEPT)
    query = sa.select(*jobs.c["id", "ended_at", "error", "payload"]).where(*these)
    with reading() as tx:
        return tx.execute(query.order_by(jobs.c.ended_at.desc()).limit(limit)).all()


def record_unread(tx: Transaction, job_id: str, name: str, error: str) -> None:
    """For a repository that a scan of several could not read. Only its last such scan is kept."""
    facts.note(tx, _UNREAD + name, json.dumps([job_id, tx.now(), error]))


def unread() -> dict[str, tuple[str, float, str]]:
    """By repository: that scan's id, its time and the error."""
    with reading() as tx:
        return {name: tuple(json.loads(value)) for name, value in facts.under(tx, _UNREAD).items()}
