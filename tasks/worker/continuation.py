"""Lets a slot go straight on with the phase that its settle has claimed, with no trip through the broker.

That phase is still its own Celery task: it runs through Celery's tracer, and the main process, which is told
of it, sends its events and lists it as active.
"""

from collections.abc import Callable
from typing import Any

from celery.worker import state

from brakeline.core.messages import Message
from brakeline.ledger.rows import JobRow
from brakeline.tasks.brokers import envelope

# In a pool process: the job whose next phase this slot holds, if any, and how to tell the main process.
claimed: list[tuple[JobRow, Callable[[str, list[Any]], None]]] = []


def trace_while_claimed(trace: Any, name: str, task_id: str, *message: Any) -> Any:
    """In a pool process, in place of Celery's `trace`. Returns what that did for the last phase."""
    result = trace(name, task_id, *message)
    while claimed:
        job, tell = claimed[0]
        built = envelope.build(Message.of(job))
        headers = built["headers"]
        tell(task_id, [headers["id"], headers["task"], headers["argsrepr"], result[2]])
        task_id = headers["id"]
        result = trace(headers["task"], task_id, headers, built["body"], "application/json", "utf-8")
        if claimed and claimed[0][0] is job:  # the task never took it, so its lease expires
            claimed.clear()
    return result


def follow(request: Any, task_id: str, name: str, args: str, runtime: float) -> None:
    """In the main process: the request now stands for the next phase."""
    request.send_event("task-succeeded", result="'ok'", runtime=runtime)
    before = request.id
    request.id, request.name, state.requests[task_id] = task_id, name, state.requests.pop(before, request)
    request.send_event("task-received", name=name, args=args, kwargs="{}", root_id=task_id, retries=0)
    request.send_event("task-started")
