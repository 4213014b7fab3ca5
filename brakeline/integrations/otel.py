"""OpenTelemetry spans for a submit and for each run, by the conventions for messaging."""

import json
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias

from brakeline.core.states import Outcome
from brakeline.core.verdicts import Deferred, Failed, Retried, Verdict
from brakeline.integrations import harmless
from brakeline.redaction import redact

# A job's `trace`, which is JSON, or the headers of a protected task's message.
Carrier: TypeAlias = str | Mapping[str, Any] | None


def is_in_use() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _start(operation: str, pipeline: str, attributes: dict[str, Any], **options: Any) -> Any:
    from opentelemetry import trace

    messaging = {
        "messaging.system": "brakeline",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": pipeline,
    }
    kind = trace.SpanKind.PRODUCER if operation == "send" else trace.SpanKind.CONSUMER
    return trace.get_tracer("brakeline").start_span(
        f"{operation} {pipeline}", kind=kind, attributes=messaging | attributes, **options
    )


def _context_in(carrier: Carrier) -> tuple[Any, Any]:
    """It, and its span's."""
    from opentelemetry import context, propagate, trace

    fields = json.loads(carrier) if isinstance(carrier, str) else carrier or {}
    found = propagate.extract({k: v for k, v in fields.items() if isinstance(v, str)}, context.Context())
    return found, trace.get_current_span(found).get_span_context()


def fields_in(headers: Mapping[str, Any]) -> dict[str, Any]:
    """Those that hold a context."""
    if not is_in_use():
        return {}
    from opentelemetry import propagate

    return {name: headers[name] for name in propagate.get_global_textmap().fields & headers.keys()}


@contextmanager
def sending(pipeline: str, job_id: str | None = None, headers: Any = None) -> Iterator[str | None]:
    """Yields the context to store with the job, and adds it to `headers`.

    Headers that have one are left alone: Celery's own instrumentation has made this span.
    """
    if not is_in_use() or _context_in(headers)[1].is_valid:
        yield None
        return
    from opentelemetry import propagate, trace

    span: Any = trace.INVALID_SPAN
    fields: dict[str, str] = {}
    with harmless():
        span = _start("send", pipeline, {"messaging.message.id": job_id} if job_id else {})
        propagate.inject(fields, trace.set_span_in_context(span))
        fields.pop("baggage", None)  # it may hold a session's secrets, which the ledger would keep
    if headers is not None:
        headers.update(fields)
    try:
        with trace.use_span(span):
            yield json.dumps(fields) if fields else None
    finally:
        with harmless():
            span.end()


class RunSpan:
    @harmless()
    def __init__(self, fields: Mapping[str, Any], carrier: Carrier, is_task: bool) -> None:
        self._span: Any = None
        if not is_in_use():
            return
        from opentelemetry import trace

        ours = {f"brakeline.{name}": fields[name] for name in ("job_id", "attempt_id", "attempt", "phase")}
        if is_task and (celerys := trace.get_current_span()).get_span_context().is_valid:
            celerys.set_attributes(ours)
            return
        found, sender = _context_in(carrier)
        ours["messaging.message.id"] = fields["job_id"]
        links = [trace.Link(sender)] if sender.is_valid else []
        self._span = _start("process", fields["pipeline"], ours, context=found, links=links)
        self._context = trace.set_span_in_context(self._span, found)

    def active(self) -> AbstractContextManager[None]:
        return nullcontext() if self._span is None else _attached(self._context)

    @harmless()
    def end(self, verdict: Verdict | None, error: BaseException | None, has_failed: bool) -> None:
        if self._span is None:
            return
        from opentelemetry.trace import StatusCode

        outcome = Outcome.OK
        if isinstance(verdict, Deferred):
            outcome, text = Outcome.ERROR if has_failed else Outcome.DEFERRED, verdict.why
        elif isinstance(verdict, Failed | Retried):
            outcome, text = verdict.outcome, verdict.error or ""
        self._span.set_attribute("brakeline.outcome", outcome.value)
        if outcome not in (Outcome.OK, Outcome.DEFERRED, Outcome.CANCELLED):
            kind = type(error).__qualname__ if error else outcome.value
            self._span.set_status(StatusCode.ERROR, redact(text))
            self._span.set_attribute("error.type", kind)
            if error is not None:  # `record_exception` would mask no secret
                stack = "".join(traceback.format_exception(error))
                about = {"type": kind, "message": redact(text), "stacktrace": redact(stack)}
                self._span.add_event("exception", {f"exception.{name}": each for name, each in about.items()})
        self._span.end()


@contextmanager
def _attached(chosen: Any) -> Iterator[None]:
    from opentelemetry import context

    token = context.attach(chosen)
    try:
        yield
    finally:
        context.detach(token)


def flush(seconds: float) -> None:
    from opentelemetry import trace

    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush(int(seconds * 1000))
