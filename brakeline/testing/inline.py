"""Runs a job's phases in the test's own thread, through the same claim and settle as a worker's."""

import tempfile
from pathlib import Path

from brakeline import execution, ledger
from brakeline.core import registry
from brakeline.core.context import Context, Unsupervised
from brakeline.core.signals import AwaitingSignal
from brakeline.core.verdicts import Lease
from brakeline.errors import InvalidInput
from brakeline.ledger import queries, skipping
from brakeline.ledger.rows import JobRow

_WORKER = "inline"


def _run_once(queued: JobRow) -> bool:
    """False if something holds the job."""
    if (pipeline := registry.find(queued.pipeline)) is None or queued.phase not in pipeline.phases:
        raise InvalidInput(f"an inline run needs the code of {queued.pipeline!r}; import its module")
    phase, token = pipeline.phases[queued.phase], ledger.new_token(_WORKER)
    which = (queued.id, queued.version, pipeline.name, phase.name)
    job = ledger.claim(
        ledger.Request(*which, _WORKER, token, phase.timeout, pipeline.limits, bool(pipeline.outage))
    )
    if job is None:
        return False
    with tempfile.TemporaryDirectory() as workdir:
        try:
            ctx = Context(job, Unsupervised(Path(workdir)), queries)
            verdict = execution.run_phase(pipeline, phase, job, ctx, inline=True)
        except (Exception, AwaitingSignal, SystemExit, BaseExceptionGroup) as error:
            verdict = execution.classify(error, phase, job.phase_retries)
    lease = Lease(job.id, job.root_id, token, pipeline.outage)
    if ledger.settle(lease, verdict) is None:  # the phase cancelled its own job
        ledger.release(lease)
    return True


def see_through(job_id: str) -> None:
    while True:
        ledger.expire_unstarted()
        queued = sorted(queries.queued_family(job_id), key=lambda job: (job.due_at, job.position or 0))
        if not queued:
            return
        ran = [_run_once(job) for job in queued]
        if not (any(ran) or skipping.skip_to_next_event(job_id) or any(map(_run_once, queued))):
            raise InvalidInput(
                f"{queued[0].id} cannot go on: its pipeline is paused, or another job holds it"
            )
