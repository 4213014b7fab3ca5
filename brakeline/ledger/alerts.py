"""What a person should hear of: recorded with its cause, and later handed to the jobs that send it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import quote

import sqlalchemy as sa

from brakeline.core import policy, serialization
from brakeline.ledger import facts
from brakeline.ledger.database import NOW, Transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import alerts

NEWS_FOR = 3 * 86_400
"""Seconds until a failure is no longer news: it leaves the overview, and is not sent if it has not been."""


class Kind(StrEnum):
    """The engine's. A plugin may raise kinds of its own."""

    FAILED = "failed"
    UNSERVED = "unserved"
    OVERDUE = "overdue"
    UNCONFIRMED = "unconfirmed"
    OUTAGE = "outage"
    LINEAGE = "lineage"


_STANDING = alerts.c.kind.in_((Kind.UNSERVED.value, Kind.OVERDUE.value)) & alerts.c.standing


@dataclass(frozen=True)
class Alert:
    kind: str
    subject: str
    title: str
    cause: str
    page: str = "/"


def job_page(job_id: str) -> str:
    # A browser would resolve these two as folders, and any attempt's spelling finds the job.
    return "/jobs/" + quote(job_id + "-retry0" * (job_id in (".", "..")), safe="")


def record(tx: Transaction, raised: Iterable[Alert], standing: bool = False) -> None:
    if new := [vars(each) | {"cause": serialization.head(each.cause)} for each in raised]:
        tx.execute(sa.insert(alerts).values(raised_at=NOW, standing=standing, in_digest=False), new)


def record_failures(tx: Transaction, failed: Sequence[JobRow], reason: str | None, error: str | None) -> None:
    """A child's failure is its parent's to report or to accept."""
    title = "Job {} failed: " + (reason or "").replace("_", " ")
    news = (job for job in failed if job.parent_id is None and policy.load(job.policy).alert)
    record(
        tx,
        (
            Alert(Kind.FAILED, job.pipeline, title.format(job.id), error or "", job_page(job.id))
            for job in news
        ),
    )


def record_unconfirmed(tx: Transaction, queue: str, job_id: str) -> None:
    """Once a queue and episode, which ends after an hour without one."""
    if facts.read(tx, f"unconfirmed:{queue}", within=3600) is None:
        cause = "Their messages left the queue, and no protected worker or stored result says that they ran."
        record(
            tx,
            [
                Alert(
                    Kind.UNCONFIRMED,
                    queue,
                    f"Tasks on the queue {queue} are unconfirmed",
                    cause,
                    job_page(job_id),
                )
            ],
        )
    facts.note(tx, f"unconfirmed:{queue}")


def keep_standing(tx: Transaction, holding: Sequence[Alert]) -> None:
    """Raise each condition once for as long as it holds. One that passes before it is sent is forgotten."""
    found = tx.execute(sa.select(alerts.c.id, alerts.c.kind, alerts.c.subject).where(_STANDING))
    known = {(row.kind, row.subject): row.id for row in found}
    current = {(str(each.kind), each.subject): each for each in holding}
    if passed := [known[key] for key in known.keys() - current.keys()]:
        tx.execute(sa.delete(alerts).where(alerts.c.id.in_(passed), alerts.c.posted_at.is_(None)))
        tx.execute(sa.update(alerts).where(alerts.c.id.in_(passed)).values(standing=False))
    record(tx, (each for key, each in current.items() if key not in known), standing=True)


def posted_within(tx: Transaction, seconds: float) -> tuple[int, bool]:
    """How many alerts went out on their own, and whether a digest did."""
    query = sa.select(alerts.c.in_digest, sa.func.count()).where(alerts.c.posted_at > NOW - seconds)
    counts = dict(tx.execute(query.group_by(alerts.c.in_digest)).all())
    return counts.get(False, 0), True in counts


def unsent(tx: Transaction, grace: float, most: int) -> list[JobRow]:
    """The oldest that are ready to go. A standing condition is ready once it has held for `grace` seconds."""
    query = sa.select(alerts.c.id, alerts.c.kind, alerts.c.subject).where(alerts.c.posted_at.is_(None))
    conditions = query.where(_STANDING, alerts.c.raised_at <= NOW - grace)
    events = query.where(~alerts.c.standing, alerts.c.raised_at > NOW - NEWS_FOR).order_by(alerts.c.raised_at)
    return [*tx.execute(conditions), *tx.execute(events.limit(most))]


def read(tx: Transaction, alert_id: int) -> Alert:
    row = tx.execute(sa.select(alerts).where(alerts.c.id == alert_id)).one()
    return Alert(row.kind, row.subject, row.title, row.cause, row.page)


def mark_posted(tx: Transaction, ids: Sequence[int], in_digest: bool) -> None:
    tx.execute(sa.update(alerts).where(alerts.c.id.in_(ids)).values(posted_at=NOW, in_digest=in_digest))


def latest(tx: Transaction, kind: str) -> JobRow | None:
    query = sa.select(alerts).where(alerts.c.kind == kind).order_by(alerts.c.raised_at.desc())
    return tx.execute(query.limit(1)).first()
