"""A phase's message: Celery's protocol 2, in kombu's wrapping."""

import base64
import json
import secrets
from typing import Any

from brakeline.core import ids
from brakeline.core.messages import Message

_LONGEST = 1000


def task_name(pipeline: str, phase: str) -> str:
    return f"brakeline.{pipeline}.{phase}"


def _headers(task: str, task_id: str, args: tuple[str, int]) -> dict[str, Any]:
    return {
        "lang": "py",
        "task": task,
        "id": task_id,
        "root_id": task_id,
        "argsrepr": repr(args),
        "kwargsrepr": "{}",
        "ignore_result": True,
    }


def build(message: Message) -> dict[str, Any]:
    """Celery's and kombu's own builders cost as much as a claim."""
    attempt_id = ids.attempt_id(message.job_id, message.attempt)
    tag = secrets.token_hex(8)
    # Flower keeps the first success under an id for good, so each sending has its own.
    task_id = f"{attempt_id}:{message.phase}:{tag[:6]}"
    args = attempt_id, message.version
    return _wrap(
        task_name(message.pipeline, message.phase), task_id, args, tag, message.broker_queue, message.priority
    )


def _wrap(
    task: str, task_id: str, args: tuple[str, int], tag: str, broker_queue: str, priority: int
) -> dict[str, Any]:
    return {
        "body": json.dumps([args, {}, {}]),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        # A parent that is not sampled, so that OpenTelemetry's instrumentation of Celery adds no span.
        "headers": _headers(task, task_id, args) | {"traceparent": f"00-{tag}{tag}-{tag}-00"},
        "properties": {
            "correlation_id": task_id,
            "delivery_tag": tag,
            "delivery_info": {"exchange": "", "routing_key": broker_queue},
            "priority": priority,
        },
    }


def queue_of(built: dict[str, Any]) -> Any:
    return built["properties"]["delivery_info"]["routing_key"]


def checked_text(value: Any) -> str:
    if not (isinstance(value, str) and 0 < len(value) <= _LONGEST and value.isprintable()):
        raise ValueError("not a name or an id")
    return value


def body_of(raw: Any) -> Any:
    is_encoded = raw["properties"].get("body_encoding") == "base64"
    return base64.b64decode(raw["body"]) if is_encoded else raw["body"]


def rebuild(raw: Any, broker_queue: str) -> dict[str, Any]:
    """A message from a queue, with only what a phase needs of it. Raises if that is missing.

    Celery trusts every header, and acts on some, such as `timelimit`, where an error stops the worker.
    """
    (attempt_id, version), *_ = json.loads(body_of(raw))
    if type(version) is not int or not 0 < version < 2**31:
        raise ValueError("not a version")
    task, task_id, attempt_id = map(checked_text, (raw["headers"]["task"], raw["headers"]["id"], attempt_id))
    priority = raw["properties"].get("priority")
    priority = priority if type(priority) is int and 0 <= priority <= 9 else 0
    return _wrap(task, task_id, (attempt_id, version), secrets.token_hex(8), broker_queue, priority)
