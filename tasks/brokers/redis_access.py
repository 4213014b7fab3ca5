"""Whether Redis lets this worker in, and lets it do all that a worker does."""

import logging
import ssl
from collections.abc import Sequence
from typing import Any

from brakeline.core.messages import HOUSEKEEPING_QUEUE
from brakeline.errors import InvalidInput
from brakeline.redaction import redact
from brakeline.tasks.celery_app import app

log = logging.getLogger(__name__)

_OWN = "brakeline.leases:asked"
_BINDINGS = "_kombu.binding.brakeline.pidbox"
_REPLIES = "0.reply.brakeline.pidbox"


def _needed(broker_queues: Sequence[str], database: int) -> list[str]:
    """One of each command that a worker sends, on each kind of key and channel."""
    return [
        *(
            command
            for broker_queue in broker_queues
            for command in (f"BRPOP {broker_queue} 1", f"LPUSH {broker_queue} x")
        ),
        *(f"{name} {HOUSEKEEPING_QUEUE}" for name in ("LLEN", "EXISTS")),
        f"LRANGE {HOUSEKEEPING_QUEUE} 0 1",
        f"LREM {HOUSEKEEPING_QUEUE} 1 x",
        *(f"{name} {_OWN} 1" for name in ("RPUSH", "SET", "INCRBY", "PEXPIRE", "SADD", "SREM")),
        *(f"{name} {_OWN}" for name in ("SMEMBERS", "DEL")),
        f"SADD {_BINDINGS} x",
        f"LPUSH {_REPLIES} x",
        f"PUBLISH /{database}.brakeline.events/worker.heartbeat x",
        f"PSUBSCRIBE /{database}.brakeline.pidbox",
    ]


def _refused(connection: Any, commands: Sequence[str]) -> list[str]:
    """Redis checks a command's rights as it joins a transaction, so one that is discarded tries them all."""
    import redis

    refused = []
    try:
        for batch in (["MULTI"], [*commands, "DISCARD"]):
            connection.send_packed_command(connection.pack_commands(each.split() for each in batch))
            for command in batch:
                try:
                    connection.read_response()
                except redis.exceptions.NoPermissionError:
                    refused.append(" ".join(command.split()[:2]))
                except redis.ResponseError:  # such as a full or a read-only server, which may pass
                    if command == "MULTI":
                        return []
            if "MULTI" in refused:  # the others would really run
                break
    except BaseException:
        connection.disconnect()
        raise
    if refused:
        connection.disconnect()
    return refused


def missing_rights(client: Any, broker_queues: Sequence[str]) -> str | None:
    with client.client() as single:  # the pool's `get_connection` differs between versions of redis-py
        refused = _refused(single.connection, _needed(broker_queues, single.connection.db))
    more = f", and {len(refused) - 4} more" if len(refused) > 4 else ""
    return f"its Redis user lacks the right to {', '.join(refused[:4])}{more}" if refused else None


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__ or error.__context__)] if error else []


def check(broker_queues: Sequence[str] = ()) -> None:
    """A broker that is down may come back, but a refused login, certificate or right will not mend itself."""
    if app().settings.embedded:
        return
    import redis  # late, since it would add a tenth of a second to the start of every embedded worker

    try:
        with app().connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            missing = missing_rights(connection.default_channel.client, broker_queues)
    except Exception as error:
        for cause in _causes(error):
            if isinstance(cause, redis.AuthenticationError | redis.exceptions.NoPermissionError):
                raise InvalidInput(redact(f"Redis refused BRAKELINE_BROKER_URL's login: {cause}")) from None
            if isinstance(cause, ssl.SSLCertVerificationError):
                why = cause.verify_message.rstrip(".")
                advice = (
                    "Use a host name that it has"
                    if "mismatch" in why
                    else "For a private CA, add ?ssl_ca_certs=FILE"
                )
                raise InvalidInput(
                    f"Redis's certificate was refused: {why}. {advice} in BRAKELINE_BROKER_URL"
                ) from None
        if not app().conf.broker_use_ssl and any(
            isinstance(each, ConnectionResetError) for each in _causes(error)
        ):
            log.warning("Redis hung up; if it expects TLS, start BRAKELINE_BROKER_URL with rediss://")
    else:
        if missing:
            raise InvalidInput(f"this worker cannot run: {missing}")
