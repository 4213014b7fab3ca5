"""A job and its receipts, as a program sees them."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from brakeline import ledger
from brakeline.api import waiting
from brakeline.core import bounds, ids, policy, serialization
from brakeline.core.brakes import BREAKER
from brakeline.core.states import Outcome, Reason, Status
from brakeline.errors import InvalidInput, LedgerUnavailable
from brakeline.ledger import Fan, callers, generations, queries, signals
from brakeline.ledger.database import reading
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import PRUNED_VERSION
from brakeline.settings import settings

log = logging.getLogger(__name__)

_OUTAGE_SECONDS = 900
_warned: set[str] = set()


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def plain(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """With times in ISO 8601. As the `dict_factory` of `asdict`, it reaches nested dataclasses too."""
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in fields}


def warn_once(text: str) -> None:
    """Once a process, since a program may submit thousands."""
    if text not in _warned:
        _warned.add(text)
        log.warning("%s", text)


def warn_unserved(why: str) -> None:
    warn_once(f"{why}, so the job waits; start one with `brakeline worker`")


@dataclass(frozen=True)
class Receipt:
    """The record of one run of one phase."""

    attempt: int
    attempt_id: str
    phase: str
    outcome: Outcome
    error: str | None
    traceback: str | None
    log: str | None
    worker: str | None
    started_at: datetime
    finished_at: datetime | None

    @staticmethod
    def _of(row: JobRow) -> Receipt:
        return Receipt(
            row.attempt,
            ids.attempt_id(row.job_id, row.attempt),
            row.phase,
            Outcome(row.outcome),
            row.error,
            row.traceback,
            row.log,
            row.worker,
            datetime.fromtimestamp(row.started_at, UTC),
            moment(row.finished_at),
        )


class Job:
    """A job as it stood when it was read. `refresh` reads it again.

    Its payload, result, receipts and children are read when first used.
    """

    def __init__(self, row: JobRow) -> None:
        self._row = row
        self.id: str = row.id
        self.pipeline: str = row.pipeline
        self.status = Status(row.status)
        self.reason = Reason(row.reason) if row.reason else None
        self.attempt: int = row.attempt
        self.phase: str = row.phase
        self.error: str | None = row.error
        self.priority: int = row.priority
        self._by_hand = policy.load(row.policy).by_hand
        self.parent_id: str | None = row.parent_id
        self.rerun_of: str | None = row.rerun_of
        self.generation: int = row.generation
        self.made_by: str | None = row.made_by
        self.partition: str | None = row.partition or None
        self.scheduled_for = moment(row.scheduled_for)
        self.awaited_signal = signals.awaited_by(row)
        self.pruned: bool = row.version == PRUNED_VERSION  # only how it ended is left
        self.created_at = datetime.fromtimestamp(row.created_at, UTC)
        self.ended_at = moment(row.ended_at)
        self.next_run_at = moment(row.due_at) if self.status == Status.QUEUED else None

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.status}{f' ({self.reason})' if self.reason else ''}>"

    @cached_property
    @callers.joined()
    def payload(self) -> Any:
        return json.loads(queries.payload_of(self.id))

    @cached_property
    def result(self) -> Any:
        """What the last phase returned. None until the job has succeeded."""
        return json.loads(queries.data_of(self.id)) if self.status == Status.SUCCEEDED else None

    @cached_property
    @callers.joined()
    def results(self) -> dict[str, Any]:
        """What each finished phase but the last returned, by name."""
        return queries.results_of(self.id)

    @cached_property
    def undos(self) -> list[Job]:
        """The jobs that undo its finished phases, as far as they have come."""
        return [Job(row) for row in queries.undos_of(self.id)] if self._row.to_undo else []

    @cached_property
    def receipts(self) -> list[Receipt]:
        return [Receipt._of(row) for row in queries.receipts_of(self.id)]

    @cached_property
    def children(self) -> list[Job]:
        return [Job(row) for row in queries.children_of(self.id)]

    @cached_property
    def reruns(self) -> list[Job]:
        with reading() as tx:
            return [Job(row) for row in queries.reruns_of(tx, self.id)]

    @cached_property
    def ancestry(self) -> list[str]:
        """The ids of the job whose run submitted it, and of that one's, up to ten; then of the first."""
        return list(
            dict.fromkeys([*generations.ancestors(self._row, 10), *filter(None, [self._row.lineage])])
        )

    @cached_property
    def progress(self) -> tuple[float, float] | None:
        """Done and total: as the phase reported them, or in children while it waits for those."""
        if self.status == Status.WAITING:
            return queries.children_done(self.id, Fan.of(self._row).version)
        if self.status == Status.RUNNING and self._row.progress_total is not None:
            return self._row.progress_done, self._row.progress_total
        return None

    @cached_property
    def waiting_for(self) -> str | None:
        """Why a live job is not running."""
        return waiting.waiting_for(self._row)

    @callers.joined()
    def refresh(self) -> Job:
        row = queries.state(self.id)
        vars(self).clear()
        Job.__init__(self, row)
        return self

    def wait(self, timeout: float | None = None) -> Job:
        """Return the job once it has ended, however it ended. Raises `TimeoutError`; the job goes on."""

        if callers.offered() is not None:
            raise InvalidInput("`wait` would not see what `using` has stored; call it after that block")

        def warn_if_unserved() -> None:
            if why := waiting.unserved(self.refresh()._row):
                warn_unserved(why)

        poll(lambda: queries.has_ended(self.id), warn_if_unserved, timeout, self.id)
        return self.refresh()

    def cancel(self, *, seen: str | None = None) -> Job:
        """End the job and its children. One that has already ended stays as it is."""
        ledger.cancel(self.id, seen)
        if settings().broker_url and (running := ledger.leases_of_cancelled_runs()):
            from brakeline.tasks.supervision import lease_relay

            lease_relay.tell(running)  # for a worker that is cut off from the ledger
        return self.refresh()

    @callers.joined()
    def signal(self, name: str, data: Any = None) -> Job:
        """Give `data` to the job's `ctx.wait_for(name)`, now or when it asks. A repeat changes nothing."""
        stored = serialization.to_json(data, "the signal's data", serialization.PAYLOAD_BYTES)
        ledger.signal(self.id, bounds.key("a signal's name", name), stored)
        return self.refresh()

    def retry(self) -> Job:
        """Grant a failed job one more attempt, within the breaker."""
        ledger.retry(self.id)
        return self.refresh()

    def rerun(self, from_failed: bool = False, *, once: bool = False, seen: str | None = None) -> Job:
        """A new job with this one's payload: from the start, or keeping the phases that finished.

        With `once`, a rerun that exists is returned instead, unless it was cancelled. `seen` is an
        `actions.Offer`'s.
        """
        from brakeline import submission

        try:
            current = submission.policy_of(self.pipeline)
        except InvalidInput:  # defined in a script, so only the job itself remembers it
            current = None
        return get(ledger.rerun(self.id, current, from_failed, once, seen))

    def to_dict(self, detail: bool = True, *, children: bool = True) -> dict[str, Any]:
        """Plain JSON. Without `detail`, nothing more is read from the ledger."""
        names = "id pipeline status reason attempt phase error priority parent_id rerun_of"
        names += " created_at ended_at next_run_at pruned generation made_by partition scheduled_for"
        fields = {name: getattr(self, name) for name in names.split()}
        fields |= {"cap": self._row.cap, "breaker": BREAKER}
        if detail:
            fields |= {name: getattr(self, name) for name in ("waiting_for", "progress", "payload", "result")}
            fields |= {"ancestry": self.ancestry, "reruns": [each.id for each in self.reruns]}
            fields |= {"results": self.results, "undos": [each.id for each in self.undos]}
            fields["receipts"] = [asdict(receipt, dict_factory=plain) for receipt in self.receipts]
        if detail and children:
            fields["children"] = [child.to_dict(detail=False) for child in self.children]
        return plain(fields.items())


def poll(
    is_done: Callable[[], bool],
    meanwhile: Callable[[], None],
    timeout: float | None,
    job_id: str,
    longest_pause: float = 0.2,
) -> None:
    """Look often at first and then less, and call `meanwhile` a few times a second. Outlasts an outage."""
    started = last_contact = meanwhile_at = time.monotonic()
    while True:
        try:
            if is_done():
                return
            last_contact = time.monotonic()
            if last_contact > meanwhile_at + 0.2:
                meanwhile_at = last_contact
                meanwhile()
        except LedgerUnavailable:
            if time.monotonic() - last_contact > _OUTAGE_SECONDS:
                raise
        elapsed = time.monotonic() - started
        if timeout is not None and elapsed >= timeout:
            raise TimeoutError(f"{job_id} has not ended after {timeout:g} s")
        time.sleep(min(longest_pause, max(0.001, elapsed / 30)))


@callers.joined()
def get(job_id: str) -> Job:
    """The job with this id, under any attempt's spelling of it. Raises `NotFound`."""
    return Job(queries.state(ids.original(str(job_id))))


def checked_status(status: str | None) -> Status | None:
    if status is not None and status not in set(Status):
        raise InvalidInput(f"there is no status {status!r}; use one of: {', '.join(Status)}")
    return None if status is None else Status(status)


def list_jobs(
    *, pipeline: str | None = None, status: str | None = None, children: bool = False, limit: int = 50
) -> list[Job]:
    """The newest jobs first."""
    wanted = checked_status(status)
    if not 1 <= limit <= 100_000:
        raise InvalidInput(f"limit must be from 1 to 100,000, not {limit}")
    if pipeline is not None and not pipeline.isprintable():
        raise InvalidInput(f"{pipeline!r} cannot be a pipeline's name")
    return [Job(row) for row in queries.newest(pipeline, wanted, children, limit)]
