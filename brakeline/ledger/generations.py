"""The lineage brake: a job that a run submits is that run's next generation, and those are counted."""

from sqlalchemy import select

from brakeline.core import lineage
from brakeline.core.states import Reason, Status
from brakeline.ledger import alerts, endings, facts, rows
from brakeline.ledger.creation import NewJob
from brakeline.ledger.database import Transaction, reading
from brakeline.ledger.endings import Ending
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs
from brakeline.settings import settings


def _bound(job: NewJob) -> int | None:
    return job.policy.max_generations or settings().max_generations or None


def is_past_its_bound(job: NewJob) -> bool:
    return job.generation > (_bound(job) or job.generation) and job.policy.enforce


def needs_a_look(job: NewJob) -> bool:
    return is_past_its_bound(job) or job.generation == lineage.ALERT_AT


def look_at(tx: Transaction, job: NewJob) -> JobRow:
    """Call it in the transaction that stores the job. Returns the job as that leaves it."""
    if is_past_its_bound(job):
        why = f"it is generation {job.generation:,} from {job.lineage}, and the bound is {_bound(job):,}"
        endings.stop(tx, rows.lock(tx, job.id), Ending(Status.FAILED, Reason.LINEAGE, why))
    elif job.policy.alert:
        _alert_once(tx, job)
    return rows.lock(tx, job.id)


def _alert_once(tx: Transaction, job: NewJob) -> None:
    tx.lock(name := f"lineage:{job.lineage}")
    if facts.read(tx, name) is None:
        facts.note(tx, name)
        title = f"{job.lineage} has led to {job.generation:,} generations of jobs"
        cause = "Each was submitted by a run of the one before. If that should stop, set max_generations."
        page = alerts.job_page(job.id)
        alerts.record(tx, [alerts.Alert(alerts.Kind.LINEAGE, job.policy.pipeline, title, cause, page)])


def ancestors(job: JobRow, most: int) -> list[str]:
    """The nearest first, as far as they are not pruned."""
    found: list[str] = []
    maker = job.made_by
    with reading() as tx:
        while maker is not None and len(found) < most:
            found.append(maker)
            maker = tx.execute(select(jobs.c.made_by).where(jobs.c.id == maker)).scalar()
    return found
