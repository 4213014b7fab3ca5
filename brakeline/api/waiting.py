"""Why a live job is not running, from the facts that the dispatcher and the claim go by."""

from datetime import UTC, datetime

from brakeline.core.limits import Limits
from brakeline.core.states import Status
from brakeline.ledger import backlog, limits, outages, queries, signals, worker_registry
from brakeline.ledger.database import Transaction, reading
from brakeline.ledger.rows import JobRow


def _utc(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def unserved(job: JobRow) -> str | None:
    if job.status != Status.QUEUED:
        return None
    with reading() as tx:
        if any(
            each.can_run(job.pipeline, job.phase, job.owner, job.machine)
            for each in worker_registry.alive(tx)
        ):
            return None
    return backlog.unserved_text(job.pipeline, job.phase, job.machine)


def _limited_by(tx: Transaction, job: JobRow, bounds: Limits) -> str | None:
    its = f"its partition {job.partition!r}"
    match limits.holding(tx, job.id, job.pipeline, job.partition, bounds):
        case "limit":
            return f"a place under its pipeline's limit of {bounds.limit:,} running"
        case "rate":
            return f"its turn under its pipeline's rate of {bounds.rate}"
        case "partition_rate":
            return f"its turn under the rate of {bounds.partition_rate} in {its}"
        case "partition_limit" if bounds.partition_limit == 1:
            return f"the jobs before it in {its}, which runs one at a time"
        case "partition_limit":
            return f"a place under the limit of {bounds.partition_limit:,} running in {its}"
    return None


def _cause(tx: Transaction, job: JobRow) -> str | None:
    if job.due_at > tx.now() and (name := signals.awaited_by(job)):
        return f"the signal {name!r}, until {_utc(job.due_at)}"
    if job.pipeline in worker_registry.paused(tx):
        return f"a resume: pipeline {job.pipeline!r} is paused"
    return None


def _held_by(tx: Transaction, job: JobRow) -> str | None:
    for each in outages.held(tx):
        if (each.pipeline, each.phase) == (job.pipeline, job.phase):
            return f"the outage brake, which has held this phase since {_utc(each.since)}: {each.error}"
    if job.due_at > tx.now():
        kind = "the wait that its phase asked for" if job.waits else "its retry" if job.error else "its start"
        return f"{kind}, due at {_utc(job.due_at)}"
    return _limited_by(tx, job, worker_registry.recorded_limits(tx, job.pipeline))


def waiting_for(job: JobRow) -> str | None:
    if job.status != Status.QUEUED:
        return "its children" if job.status == Status.WAITING else None
    why = unserved(job)
    with reading() as tx:
        found = _cause(tx, job) or (why and f"a worker: {why}") or _held_by(tx, job)
    if not found and queries.is_locked(job.id):
        found = "another session, which has locked its row"
    found = found or ("its partition's turn, and a free slot" if job.partition else "a free slot")
    expires = job.version == 1 and job.start_by
    return f"{found}. It expires if it has not started by {_utc(expires)}" if expires else found
