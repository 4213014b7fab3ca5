"""The last look before anything that costs money or that other people see."""

from brakeline import Context
from brakeline.core.states import Status
from brakeline.errors import Stopped
from brakeline.ledger import queries


def confirm(ctx: Context) -> None:
    """Raise `Stopped` unless this run still has the job.

    `ctx.check` learns of a cancel only at the worker's next heartbeat, so this asks the ledger itself.
    """
    ctx.check()
    job = queries.state(ctx.job_id)
    if job.status != Status.RUNNING or job.attempt != ctx.attempt:
        raise Stopped(f"{ctx.attempt_id} is no longer the job's live run")
