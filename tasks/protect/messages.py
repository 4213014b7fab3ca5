"""Turns a Celery message into what the ledger stores, and back. Only `context_of` decodes a body."""

import base64
import errno
import hashlib
import json
import logging
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from celery.app.task import Context
from celery.utils.time import maybe_iso8601, maybe_make_aware
from kombu import serialization
from kombu.transport.virtual.exchange import TopicExchange
from kombu.utils import json as kombu_json

from brakeline.core import ids, sendings
from brakeline.core.sendings import Sending
from brakeline.core.serialization import MIB, PAYLOAD_BYTES, head
from brakeline.ledger import facts
from brakeline.tasks.protect.rules import Rules

log = logging.getLogger(__name__)

HEADER = "brakeline"
# In place of a ledger's id: the sender does not know that the message is stored.
UNSTORED, UNSTORED_ATTEMPT = "?", "+"

_STAMP = re.compile(r"([\w?+]{1,32}):([0-9a-f]{1,12}-[0-9a-f]{16}):(.{1,300})")
_DELAY = re.compile(r"^([01]\.){28}")  # how Celery spells a countdown for RabbitMQ's quorum queues
_PROPERTIES = ("correlation_id", "reply_to", "priority", "delivery_mode")
_REFUSALS = {"ResponseError", "BusyLoadingError"}  # redis-py's, which need not be installed
_UNREACHABLE = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENOENT)


class Stamp(NamedTuple):
    ledger: str
    token: str
    job_id: str

    def __str__(self) -> str:
        return ":".join(self)


def stamp_in(headers: Mapping[str, Any]) -> Stamp | None:
    """None too for one that came with headers copied from another task, or back from a dead-letter queue."""
    found = _STAMP.fullmatch(str(headers.get(HEADER)))
    if not (found and found[3].isprintable()) or _rejections(headers):
        return None
    job_id = sendings.job_id_of(str(headers.get("id")))
    return Stamp(*found.groups()) if found[3] == job_id or found[3].startswith(job_id + ids.DERIVED) else None


def _rejections(headers: Mapping[str, Any]) -> int:
    with suppress(TypeError, AttributeError):
        return sum(
            each.get("count", 1) for each in headers.get("x-death") or () if each.get("reason") == "rejected"
        )
    return 0


def token_of_unstamped(message: Any) -> str:
    """The same when the broker delivers it again. On Redis the delivery tag is the sender's, and lasts."""
    headers, tag = message.headers, message.delivery_tag
    same = (
        headers["id"],
        headers.get("retries"),
        headers.get("eta"),
        _rejections(headers),
        isinstance(tag, str) and tag,
    )
    return "0-" + hashlib.blake2b(repr(same).encode() + _as_bytes(message.body), digest_size=8).hexdigest()


def _as_bytes(body: Any) -> bytes:
    return body.encode() if isinstance(body, str) else bytes(body)


def queue_of(app: Any, exchange: Any, routing_key: str | None) -> str | None:
    """The one queue that gets such a message. None for a broadcast, whose every copy must run."""
    name, key = getattr(exchange, "name", exchange), routing_key or ""
    if not name:
        return key or None
    is_delayed, key = name.startswith("celery_delayed_"), _DELAY.sub("", key)
    found = set()
    for queue in app.amqp.queues.values():
        for bound in (queue, *queue.bindings):
            if bound.exchange is not None and (is_delayed or bound.exchange.name == name):
                kind, wanted = bound.exchange.type, bound.routing_key
                if kind not in ("direct", "topic") and not is_delayed:
                    return None
                if wanted == key or (
                    kind == "topic" and re.match(TopicExchange(None).key_to_pattern(wanted), key)
                ):
                    found.add(queue.name)
    return found.pop() if len(found) == 1 else None


def fits(name: str, body: Any) -> bool:
    if len(body) > PAYLOAD_BYTES:
        log.warning(
            "a message of %s is over %d MiB, so it is not stored and runs unprotected",
            name,
            PAYLOAD_BYTES // MIB,
        )
    return len(body) <= PAYLOAD_BYTES


def timestamp(app: Any, moment: Any) -> float:
    with suppress(AttributeError, TypeError, ValueError, OverflowError):  # Celery's to report
        return float(maybe_make_aware(maybe_iso8601(moment), app.timezone).timestamp())
    return 0.0


def sending(
    rules: Rules, queue: str, token: str, body: Any, headers: Mapping[str, Any], properties: Mapping[str, Any]
) -> Sending:
    """`properties` has the body's `content_type` and `content_encoding` too."""
    kept = {
        name: value for name, value in headers.items() if name not in (HEADER, "compression", "redelivered")
    }
    stored = {
        "body": base64.b64encode(_as_bytes(body)).decode(),
        "headers": kept,
        "properties": {
            name: properties[name]
            for name in (*_PROPERTIES, "content_type", "content_encoding")
            if properties.get(name) is not None
        },
    }
    shown = {name: head(str(headers.get(f"{name}repr") or "")) for name in ("args", "kwargs")}
    task_id = str(headers["id"])
    return Sending(
        task_id,
        token,
        rules.policy(headers["task"], queue),
        json.dumps(shown),
        kombu_json.dumps(stored),
        timestamp(rules.app, headers["eta"]) if headers.get("eta") else 0.0,
        is_attempt=ids.original(task_id) != task_id,
    )


def headers_of(message: str) -> dict[str, Any]:
    headers: dict[str, Any] = kombu_json.loads(message)["headers"]
    return headers


def publish(app: Any, producer: Any, message: str, queue: str, stamp: Stamp | None) -> None:
    stored = kombu_json.loads(message)
    declare = []
    with suppress(KeyError):  # the app creates no missing queues
        declare = [app.amqp.queues[queue]]
    producer.publish(
        base64.b64decode(stored["body"]),
        exchange="",
        routing_key=queue,
        declare=declare,
        headers=stored["headers"] | ({HEADER: str(stamp)} if stamp else {}),
        retry=True,
        retry_policy={"max_retries": 1, "interval_start": 0},
        **stored["properties"],
    )


def own_stamp(job: Any) -> Stamp:
    return Stamp(facts.ledger_id(), job.sending, job.id)


def never_left(error: BaseException | None, callers: BaseException | None = None) -> bool:
    """Whether no connection could be made, or Redis refused. After any other error it may have the message.

    `callers` is the exception that the sender was handling, which says nothing of this message.
    """
    while error is not None and error is not callers:
        if _REFUSALS & {kind.__name__ for kind in type(error).__mro__}:
            return True
        if isinstance(error, socket.gaierror) or getattr(error, "errno", None) in _UNREACHABLE:
            return True
        if re.search(r"connecting to|No master found", str(error)):  # redis-py keeps only the text
            return True
        error = error.__cause__ or error.__context__
    return False


def context_of(app: Any, message: str, queue: str) -> Any:
    """The request that Celery's backends take, with its errbacks, chain and chord."""
    stored = kombu_json.loads(message)
    properties = stored["properties"]
    args, kwargs, embedded = serialization.loads(
        base64.b64decode(stored["body"]),
        properties["content_type"],
        properties["content_encoding"],
        accept=serialization.prepare_accept_content(app.conf.accept_content),
    )
    delivery = {"exchange": "", "routing_key": queue, "priority": properties.get("priority")}
    sender = {name: properties.get(name) for name in ("reply_to", "correlation_id")}
    return Context(
        stored["headers"] | (embedded or {}) | sender, args=args, kwargs=kwargs, delivery_info=delivery
    )
