"""Tells both libraries of one run, from the process that it runs in."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from brakeline.core import brakes
from brakeline.core.verdicts import Deferred, Failed, Retried, Verdict
from brakeline.integrations import otel, sentry

_FLUSH_SECONDS = 2.0


@dataclass(frozen=True)
class Claimed:
    """What they need of a job's row, which cannot itself be sent to a protected worker's pool."""

    fields: dict[str, Any]
    waits: int
    retries: int
    phase_retries: int
    retrying_since: float | None
    due_at: float
    partition: str | None

    @staticmethod
    def of(job: Any) -> "Claimed":
        fields = brakes.log_fields(job.id, job.pipeline, job.phase, job.attempt, job.cap)
        counts = job.waits, job.retries, job.phase_retries
        return Claimed(fields, *counts, job.retrying_since, job.due_at, job.partition or None)

    def is_news(self, verdict: Verdict) -> bool:
        """Whether the run failed, or has used up its waits or declared retries, as the settle will find.

        The exception is gone by then. A failure with no traceback is for the settle to report.
        """
        match verdict:
            case Deferred(signal=None):
                return self.waits >= verdict.max_waits
            case Retried(times=int(), within=within) if within is not None:
                now = max(time.time(), self.due_at)  # the last retry is due as `within` ends, by the ledger
                left = (self.retrying_since or now) + within - now
                return brakes.spent(verdict, self.phase_retries, self.retries, left) is not None
            case Failed():
                return verdict.traceback is not None and not verdict.by_shutdown
        return False


class Observation:
    def __init__(self, job: Claimed, trace: otel.Carrier, is_task: bool = False) -> None:
        self._job, self._span = job, otel.RunSpan(job.fields, trace, is_task)
        self.error: BaseException | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        sentry.tag(self._job.fields)
        with self._span.active():
            yield

    def end(self, verdict: Verdict | None) -> None:
        error, self.error = self.error, None
        is_news = verdict is not None and self._job.is_news(verdict)
        self._span.end(verdict, error, is_news)
        if is_news and error is not None:
            sentry.report(error, getattr(verdict, "error", None))


def may_be_observed() -> bool:
    """In this process or its forks, where applications often set these libraries up."""
    return "sentry_sdk" in sys.modules or "opentelemetry.sdk" in sys.modules


def flush(**_: Any) -> None:
    """Before `os._exit`, which skips the libraries' own handlers. An exporter may ignore its time-out."""
    threads = [
        threading.Thread(target=library.flush, args=(_FLUSH_SECONDS,), daemon=True)
        for library in (sentry, otel)
        if library.is_in_use()
    ]
    deadline = time.monotonic() + _FLUSH_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
