"""The change that each review read, and the findings that people have marked wrong."""

from collections.abc import Sequence

import sqlalchemy as sa

from brakeline.ledger.database import NOW, reading, transaction, upsert
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs
from brakeline.pipeline.review.tables import dismissals, reviews


def store(job_id: str, head: str, change: bytes | None = None) -> None:
    values = {"head": head, "change": change}
    with transaction() as tx:
        insert = upsert(tx, reviews).values(job_id=job_id, **values)
        tx.execute(insert.on_conflict_do_update(index_elements=["job_id"], set_=values))


def head_of(job_id: str) -> str | None:
    with reading() as tx:
        return tx.execute(sa.select(reviews.c.head).where(reviews.c.job_id == job_id)).scalar()


def change_of(job_id: str) -> bytes | None:
    """The job's own, or else that of the job whose finished phases it took over."""
    both = sa.select(reviews.c.change, jobs.c.rerun_of).select_from(jobs.outerjoin(reviews))
    with reading() as tx:
        # A rerun is always younger than the job that it names, so the chain ends.
        while found := tx.execute(both.where(jobs.c.id == job_id)).first():
            if found.change is not None:
                return bytes(found.change)
            job_id = found.rerun_of
    return None


def dismiss(keys: Sequence[str], finding: str) -> None:
    """`keys` all stand for one repository."""
    rows = [{"repo": key, "finding": finding, "dismissed_at": NOW} for key in keys]
    with transaction() as tx:
        tx.execute(upsert(tx, dismissals).values(rows).on_conflict_do_nothing())


def restore(keys: Sequence[str], finding: str) -> None:
    with transaction() as tx:
        tx.execute(sa.delete(dismissals).where(dismissals.c.repo.in_(keys), dismissals.c.finding == finding))


def dismissed(keys: Sequence[str]) -> set[str]:
    with reading() as tx:
        return set(tx.execute(sa.select(dismissals.c.finding).where(dismissals.c.repo.in_(keys))).scalars())


def marks(limit: int) -> Sequence[JobRow]:
    """Newest first. One mark's rows, one for each of its repository's keys, share their time."""
    one = (dismissals.c.finding, dismissals.c.dismissed_at)
    query = sa.select(*one, sa.func.max(dismissals.c.repo).label("repo")).group_by(*one)
    with reading() as tx:
        return tx.execute(query.order_by(dismissals.c.dismissed_at.desc()).limit(limit)).all()


def unmark(finding: str, at: float) -> None:
    with transaction() as tx:
        tx.execute(
            sa.delete(dismissals).where(dismissals.c.finding == finding, dismissals.c.dismissed_at == at)
        )
