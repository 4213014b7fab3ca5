"""How each database is connected to, and how its connections survive restarts and forks."""

import select
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DisconnectionError

from brakeline.errors import InvalidInput

POOL_SIZE = 3
_POSTGRES_DEFAULTS = {
    "application_name": "brakeline",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}


def sqlite_engine(path: Path) -> Engine:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot use {path.parent} as BRAKELINE_HOME: {error.strerror}") from None
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": None},  # each transaction says how it begins
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")  # a submitted job outlives a power cut

    return engine


def is_read_only(error: BaseException) -> bool:
    """As a server is in a failover. A new connection may reach the new primary."""
    return getattr(error, "pgcode", None) == "25006"


def has_hung_up(connection: Any) -> bool:
    """An idle connection is readable only when the server has closed it. A ping would cost a round trip."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


def postgres_engine(address: str) -> Engine:
    try:
        url = make_url(address).set(drivername="postgresql+psycopg2")
    except (ArgumentError, ValueError):
        raise InvalidInput(
            "BRAKELINE_DATABASE_URL is not a valid URL; percent-encode any @, : or / in its password"
        ) from None
    engine = create_engine(
        url.set(query={**_POSTGRES_DEFAULTS, **url.query}),
        pool_size=POOL_SIZE,
        max_overflow=2,
        pool_use_lifo=True,
        use_native_hstore=False,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        with connection, connection.cursor() as cursor:
            cursor.execute("SET default_transaction_isolation = 'read committed'")  # the row locks assume it
            # A worker that freezes inside a transaction must not keep its row locks from the reaper.
            cursor.execute("SET idle_in_transaction_session_timeout = '15s'")

    @event.listens_for(engine, "handle_error")
    def drop_if_read_only(context: Any) -> None:
        context.is_disconnect |= is_read_only(context.original_exception)

    @event.listens_for(engine, "checkout")
    def drop_if_closed(connection: Any, _record: object, _proxy: object) -> None:
        if has_hung_up(connection):
            raise DisconnectionError
        connection.autocommit = False  # whatever its last user chose

    return engine
