"""The outage brake: holds a phase that job after job fails, probes it, and lets the backlog back slowly."""

import json
import logging
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, select, update

from brakeline.core import policy
from brakeline.core.failures import Outage
from brakeline.ledger import alerts
from brakeline.ledger.alerts import Alert, Kind
from brakeline.ledger.database import NOW, Transaction, transaction, upsert
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs, outages

log = logging.getLogger(__name__)

_DOUBLINGS = 12  # of the runs that may have started since a hold lifted, until there is no bound
_DOUBLE_EVERY = 2.0  # seconds, or `probe_every` if that is shorter


class State(StrEnum):
    FAILING = "failing"
    HELD = "held"
    LIFTED = "lifted"
    GIVEN_UP = "given_up"  # no hold until the next success, so that every job still ends


_WITH_TIME = select(outages, NOW.label("now"))


def _of(pipeline: str, phase: str) -> ColumnElement[bool]:
    return and_(outages.c.pipeline == pipeline, outages.c.phase == phase)


def _locked(tx: Transaction, pipeline: str, phase: str) -> JobRow | None:
    return tx.execute(_WITH_TIME.where(_of(pipeline, phase)).with_for_update(of=outages)).first()


def _set(tx: Transaction, row: JobRow, **changes: Any) -> None:
    tx.execute(update(outages).where(_of(row.pipeline, row.phase)).values(changes))


def _is_held(row: JobRow) -> bool:
    return bool(row.state == State.HELD and row.now < row.since + row.give_up_after)


def _announce(tx: Transaction, row: JobRow, what: str, cause: str) -> None:
    title = f"The outage brake {what} {row.pipeline}, phase {row.phase}"
    tx.after_commit(lambda: log.warning("%s: %s", title, cause))
    if row.alert:
        alerts.record(tx, [Alert(Kind.OUTAGE, row.pipeline, title, cause)])


def _lift(tx: Transaction, row: JobRow, state: State, why: str) -> None:
    _set(tx, row, state=state, since=NOW, failed="[]", started=0)
    _announce(tx, row, "has let go of", why)


def _current(tx: Transaction, pipeline: str, phase: str) -> JobRow | None:
    """Locked, and with a hold that has run out lifted."""
    row = _locked(tx, pipeline, phase)
    if row is not None and row.state == State.HELD and not _is_held(row):
        _lift(
            tx,
            row,
            State.GIVEN_UP,
            f"Nothing succeeded in {row.give_up_after:,.0f} s, so its jobs spend attempts again.",
        )
        return _locked(tx, pipeline, phase)
    return row


def allowance(tx: Transaction, row: JobRow) -> int | None:
    """How many runs of its phase may start now. None for any number."""
    if _is_held(row):
        probing = select(jobs.c.id).where(
            jobs.c.id == row.probe, jobs.c.phase == row.phase, jobs.c.lease.is_not(None)
        )
        # More than one only while none starts, so that a stranded message cannot stop the probes.
        return 0 if tx.execute(probing).first() else max(0, int((row.now - row.probed_at) / row.probe_every))
    doublings = (row.now - row.since) / min(row.probe_every, _DOUBLE_EVERY)
    if row.state in (State.LIFTED, State.GIVEN_UP) and doublings < _DOUBLINGS:
        return max(0, int(2 ** (doublings + 1)) - int(row.started))
    return None


def allowances(tx: Transaction, pipeline: str) -> dict[str, int]:
    """By phase, for those that have a bound."""
    found = {
        row.phase: allowance(tx, row)
        for row in tx.execute(_WITH_TIME.where(outages.c.pipeline == pipeline)).all()
    }
    return {phase: count for phase, count in found.items() if count is not None}


def admits(tx: Transaction, pipeline: str, phase: str) -> bool:
    row = _current(tx, pipeline, phase)
    return row is None or allowance(tx, row) != 0


def holding(tx: Transaction, job: JobRow) -> Outage | None:
    """The brake, if it holds the job's phase, for a process without the pipeline's code."""
    row = tx.execute(_WITH_TIME.where(_of(job.pipeline, job.phase))).first()
    if row is None or not _is_held(row):
        return None
    return Outage(probe_every=row.probe_every, give_up_after=row.give_up_after)


def note_start(tx: Transaction, pipeline: str, phase: str, job_id: str) -> None:
    bounded = update(outages).where(_of(pipeline, phase), outages.c.state != State.FAILING)
    tx.execute(bounded.values(probe=job_id, probed_at=NOW, started=outages.c.started + 1))


def note_success(tx: Transaction, pipeline: str, phase: str) -> None:
    row = _locked(tx, pipeline, phase)
    if row is None:
        return
    if row.state == State.HELD:
        _lift(tx, row, State.LIFTED, "A run succeeded, and the backlog is coming back.")
    elif allowance(tx, row) is None:
        tx.execute(delete(outages).where(_of(pipeline, phase)))
    else:
        _set(tx, row, state=State.LIFTED, failed="[]")


def note_failure(tx: Transaction, job: JobRow, outage: Outage, error: str) -> bool:
    """True if the phase was already held, so that this failure is no news of the job."""
    chosen = {
        "probe_every": outage.probe_every,
        "give_up_after": outage.give_up_after,
        "alert": policy.load(job.policy).alert,
    }
    new = {"state": State.FAILING, "since": NOW, "failed": "[]", "probed_at": NOW, "started": 0}
    row_for = upsert(tx, outages).values(pipeline=job.pipeline, phase=job.phase, **new, **chosen)
    tx.execute(row_for.on_conflict_do_update(index_elements=["pipeline", "phase"], set_=chosen))
    row: Any = _current(tx, job.pipeline, job.phase)
    failed = sorted({*json.loads(row.failed), job.id})
    if row.state == State.HELD:
        _set(tx, row, error=error, probed_at=NOW)
    elif row.state != State.GIVEN_UP and len(failed) < outage.after:
        _set(tx, row, failed=json.dumps(failed))
    elif row.state != State.GIVEN_UP:
        _set(tx, row, state=State.HELD, since=NOW, probed_at=NOW, probe=None, error=error, failed="[]")
        _announce(tx, row, "holds", f"{len(failed)} jobs in a row failed it, the last with: {error}")
    return bool(row.state == State.HELD)


def lift(pipeline: str) -> list[str]:
    """Returns the phases that were held."""
    with transaction() as tx:
        found = tx.execute(
            _WITH_TIME.where(outages.c.pipeline == pipeline, outages.c.state == State.HELD).with_for_update(
                of=outages
            )
        ).all()
        for row in found:
            _lift(tx, row, State.LIFTED, "A person lifted it.")
    return [row.phase for row in found]


def held(tx: Transaction) -> Sequence[JobRow]:
    return [row for row in tx.execute(_WITH_TIME.order_by(outages.c.since)) if _is_held(row)]
