"""Why a live job is not running, from the facts that the dispatcher and the claim go by."""

from datetime import UTC, datetime

from brakeline.core.limits import Limits
from brakeline.core.messages import HOUSEKEEPING_QUEUE
from brakeline.core.policy import UNDO
from brakeline.core.states import Status
from brakeline.ledger import backlog, browsing, limits, outages, queries, signals, worker_registry
from brakeline.ledger.database import Transaction, reading
from brakeline.ledger.rows import JobRow
from brakeline.settings import settings

_A_SLOT = "a free slot"


def _utc(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def broker_is_up() -> bool | None:
    """None where only protected tasks run, on a broker that is their app's."""
    from brakeline.tasks.brokers import publisher

    if not settings().has_broker:
        return None
    try:
        publisher.depths(HOUSEKEEPING_QUEUE)
    except publisher.BrokerDown:
        return False
    return True


def is_served(job: JobRow, owner: str | None) -> bool:
    with reading() as tx:
        return bool(backlog.serving(worker_registry.alive(tx), job, owner))


def _workers_lack_their_broker(job: JobRow) -> bool:
    with reading() as tx:
        theirs = backlog.serving(worker_registry.alive(tx), job, job.owner)
        return bool(theirs) and worker_registry.without_broker(tx, theirs) == theirs


def unserved(job: JobRow) -> str | None:
    if job.status != Status.QUEUED or is_served(job, job.owner):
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
        kind = "its phase's next run" if job.waits else "its retry" if job.error else "its start"
        asked = job.waits and job.sending is None and queries.last_error(tx, job.id)
        return f"{kind}, due at {_utc(job.due_at)}" + (f" ({asked:.200})" if asked else "")
    if job.pipeline.endswith(UNDO) and not queries.undo_may_start(tx, job.id):
        return f"the cancelled runs of {job.follows} to stop, and its children to be undone"
    if outages.allowances(tx, job.pipeline).get(job.phase) == 0:
        return "its turn: the outage brake has lifted, and lets the backlog return gradually"
    return _limited_by(tx, job, worker_registry.recorded_limits(tx, job.pipeline))


def _queued(job: JobRow) -> str:
    why = unserved(job)
    with reading() as tx:
        cause, held = _cause(tx, job), _held_by(tx, job)
    if cause or (held and not why):
        return cause or str(held)
    # Before the want of a worker, since workers that cannot reach the broker count as absent.
    if broker_is_up() is False if job.sending is None else _workers_lack_their_broker(job):
        return "the broker, which is unreachable"
    if why:
        return f"a worker: {why}"
    if queries.is_locked(job.id):
        return "another session, which has locked its row"
    return f"its partition's turn, and {_A_SLOT}" if job.partition else _A_SLOT


def _running(job: JobRow) -> str | None:
    with reading() as tx:
        if job.lease_until >= tx.now():
            return None
    return f"a worker to take it over: its own is silent, and the lease ran out at {_utc(job.lease_until)}"


def _children(job: JobRow) -> str:
    child = browsing.longest_waiting_child(job.id)
    if child is None or (why := waiting_for(child)) in (None, _A_SLOT):
        return "its children"
    return f"its children, of which {child.id} waits for {why}"


def waiting_for(job: JobRow) -> str | None:
    """None if it has ended, or a worker is running it."""
    if job.status == Status.RUNNING:
        return _running(job)
    if job.status != Status.QUEUED:
        return _children(job) if job.status == Status.WAITING else None
    expires = job.version == 1 and job.start_by
    return _queued(job) + (f". It expires if it has not started by {_utc(expires)}" if expires else "")
