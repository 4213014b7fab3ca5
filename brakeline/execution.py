"""Runs one claimed phase, and says what came of it."""

import asyncio
import errno
import inspect
import itertools
import json
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from brakeline import submission
from brakeline.core import (
    django_support,
    lineage,
    middleware,
    models,
    payloads,
    policy,
    registry,
    serialization,
)
from brakeline.core.context import Context
from brakeline.core.definition import Phase, Pipeline
from brakeline.core.messages import broker_queue_for
from brakeline.core.signals import AwaitingSignal, FanOut, Later
from brakeline.core.states import Outcome, Reason
from brakeline.core.verdicts import Child, Deferred, Failed, FannedOut, Finished, Retried, Verdict
from brakeline.errors import InvalidInput, LedgerUnavailable, NoSignal, OutOfTime, Refuse
from brakeline.ledger import queries
from brakeline.ledger.rows import JobRow

# The first row that matches decides. Any other error is retried.
CLASSES: tuple[tuple[type[BaseException], Outcome], ...] = (
    (Later, Outcome.DEFERRED),
    (AwaitingSignal, Outcome.DEFERRED),
    (NoSignal, Outcome.TIMEOUT),
    (LedgerUnavailable, Outcome.DEFERRED),  # an outage is not the job's fault, but max_waits still ends it
    (Refuse, Outcome.REFUSED),
    (InvalidInput, Outcome.REFUSED),
    (OutOfTime, Outcome.TIMEOUT),
    (SystemExit, Outcome.CRASHED),
)
_MOST_SIGNAL_WAITS = 1_000  # in one phase


def _refuse_a_finished_phase(pipeline: Pipeline, job: JobRow) -> None:
    """Two versions of a pipeline with its phases in different orders would pass a job to and fro for ever.

    The evidence is the phase's `ok` receipt. A job with one move a phase so far is spared the read.
    """
    if job.version > list(pipeline.phases).index(job.phase) + 1 and queries.has_finished(job.id, job.phase):
        raise Refuse(
            f"phase {job.phase!r} has already finished, so two versions of {pipeline.name!r} put their "
            "phases in different orders; rerun the job once only one is running"
        )


def _await_inline(coroutine: Any) -> Any:
    """Through asgiref, Django's async calls come back to this thread, whose transaction a test holds."""

    async def wait() -> Any:
        return await coroutine

    bridge = sys.modules.get("asgiref.sync")
    return bridge.async_to_sync(wait)() if bridge else asyncio.run(coroutine)


def _payloads_of(fan: FanOut) -> list[Any]:
    """Up to one more than a fan-out may have."""
    if isinstance(fan.payloads, str | bytes | dict):
        raise Refuse(f"FanOut takes a list of payloads, not a {type(fan.payloads).__name__}")
    return list(itertools.islice(fan.payloads, serialization.FAN_WIDTH + 1))


def _with_payloads_read(call: Callable[[], Any]) -> Any:
    """So that a fan-out's query runs inside `around_phase`."""
    result = call()
    return replace(result, payloads=_payloads_of(result)) if isinstance(result, FanOut) else result


def run_phase(pipeline: Pipeline, phase: Phase, job: JobRow, ctx: Context, inline: bool = False) -> Verdict:
    """An `inline` run shares its caller's database connections."""
    _refuse_a_finished_phase(pipeline, job)
    if pipeline.is_undo:
        data = ctx.results.get(phase.name)
    elif job.data is None and pipeline.typed and models.adapter_for(phase.function):
        data = json.loads(job.payload)  # a model's dump need not read back
    elif job.data is None:
        data = payloads.from_store(pipeline.name, pipeline.payload, job.payload)
    else:
        data = json.loads(job.data)
    if pipeline.typed and not (pipeline.is_undo and data is None):
        data = payloads.as_annotated(phase.name, phase.function, data)
    next_phase, undo = pipeline.phase_after(phase.name), f"{phase.name} " * (phase.name in pipeline.undos)
    with (
        django_support.in_a_tests_transaction() if inline else django_support.own_connections(),
        lineage.running(job),
    ):
        call = partial(phase.function, ctx, data)
        call = call if inspect.iscoroutinefunction(call) else partial(_with_payloads_read, call)
        wrapped = not registry.is_engines(pipeline.name)
        result = middleware.call(ctx, call, wrapped, _await_inline if inline else asyncio.run)
        if isinstance(result, FanOut):  # whose payloads may be a query that has yet to run
            return replace(_fan_out(result, job, next_phase), undo=undo)
    stored = serialization.to_json(result, f"the result of phase {phase.name!r}", serialization.RESULT_BYTES)
    # Under a limit or in a partition, the next phase takes its turn with the jobs that wait.
    takes_turns = pipeline.limits or job.partition
    broker_queue = None if takes_turns else broker_queue_for(pipeline.queue, job.owner, job.machine)
    is_unfollowed = policy.load(job.policy).on_end is None and not pipeline.is_undo
    alone = is_unfollowed and job.parent_id is None
    as_child = is_unfollowed and job.parent_id is not None and next_phase is None
    return Finished(stored, next_phase, broker_queue, alone, pipeline.keep_results, undo, as_child)


def _fan_out(fan: FanOut, job: JobRow, next_phase: str | None) -> FannedOut:
    if policy.load(job.policy).is_undo:
        raise Refuse("an undo cannot fan out")
    if job.depth >= serialization.FAN_DEPTH:
        raise Refuse(f"fan-outs are nested deeper than the limit of {serialization.FAN_DEPTH}")
    given = _payloads_of(fan)
    if len(given) > serialization.FAN_WIDTH:
        raise Refuse(f"a fan-out has at most {serialization.FAN_WIDTH:,} children; put several items in each")
    name = fan.pipeline.name if isinstance(fan.pipeline, Pipeline) else fan.pipeline
    childrens_policy = submission.policy_of(name)
    children, size = [], 0
    for position, payload in enumerate(given):
        try:
            children.append(Child(*submission.check_payload(name, payload)))
        except InvalidInput as error:
            raise Refuse(f"child {position}: {error}") from None
        size += len(children[-1].payload)
        serialization.check_size(size, "the list of the children's payloads", serialization.FAN_BYTES)
    carry = serialization.to_json(fan.carry, "the fan-out's carry", serialization.RESULT_BYTES)
    return FannedOut(childrens_policy, children, next_phase, fan.partial, carry)


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


def _free_locals(error: BaseException | None) -> None:
    """A traceback keeps alive whatever filled the memory, and describing the error needs some of it."""
    while error is not None:
        entry = error.__traceback__
        while entry is not None:
            try:  # noqa: SIM105 - `suppress` would allocate
                entry.tb_frame.clear()
            except (RuntimeError, MemoryError):  # the frame is still running
                pass
            entry = entry.tb_next
        error = error.__context__ if isinstance(error, MemoryError) else None


def describe(error: Any) -> str:
    if isinstance(error, SystemExit):
        return f"the phase called sys.exit({error.code!r})"
    # `traceback` copes with an exception whose own __str__ raises.
    summary = traceback.TracebackException(type(error), error, None, compact=True)
    text = str(summary)
    if text and isinstance(error, Refuse | InvalidInput | Later | LedgerUnavailable | OutOfTime | NoSignal):
        return text
    text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    if _is_out_of_memory(error):
        return f"the phase ran out of memory ({text}); hold less at a time, or give the worker more"
    return text


def trace(error: BaseException) -> str:
    """The traceback from the phase's own frame on."""
    frames = found = error.__traceback__
    while found is not None:
        if found.tb_frame.f_code in (run_phase.__code__, middleware.call.__code__) or (
            found is frames and found.tb_frame.f_code is _with_payloads_read.__code__
        ):
            frames = found.tb_next
        found = found.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _outcome(error: BaseException) -> Outcome:
    return next((outcome for kind, outcome in CLASSES if isinstance(error, kind)), Outcome.ERROR)


def _cause(error: BaseException) -> BaseException:
    """A task group's errors speak for it, where they all mean the same."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    causes = [_cause(each) for each in error.exceptions]
    return causes[0] if len(set(map(_outcome, causes))) == 1 else error


def _leaves(error: BaseException) -> list[BaseException]:
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for each in error.exceptions for leaf in _leaves(each)]


def classify(raised: BaseException, phase: Phase, retries: int = 0) -> Verdict:
    if isinstance(raised, MemoryError):
        _free_locals(raised)
    error = _cause(raised)
    outcome = _outcome(error)
    if isinstance(error, AwaitingSignal):
        return Deferred(error.seconds, _MOST_SIGNAL_WAITS, str(error), error.name)
    if isinstance(error, NoSignal):
        return Failed(outcome, describe(error), trace(raised), reason=Reason.EXPIRED)
    if outcome == Outcome.DEFERRED:
        return Deferred(error.seconds if isinstance(error, Later) else 1, phase.max_waits, describe(error))
    # A task group's errors are declared only if each one is.
    if (
        outcome == Outcome.ERROR
        and (retry := phase.retry)
        and all(isinstance(each, retry.on) for each in _leaves(raised))
    ):
        return Retried(
            outcome, describe(error), trace(raised), retry.times, retry.within, *retry.delays(error, retries)
        )
    return Failed(outcome, describe(error), trace(raised))
