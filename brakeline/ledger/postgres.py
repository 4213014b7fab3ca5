"""Connections to PostgreSQL on which every wait has a deadline, and nothing outlasts a transaction.

They are in psycopg2's asynchronous mode, since its blocking calls wait for ever on a frozen server whose
host still answers. Each transaction carries its own settings, so none reaches a pooler's other clients.
"""

import itertools
import os
import re
import select
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlencode

import psycopg2
from psycopg2 import extensions, extras
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DisconnectionError

from brakeline.errors import InvalidInput

_DEFAULTS = {
    "application_name": "brakeline",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_SEVERAL_HOSTS = re.compile(r"(\w[\w+]*://(?:[^:/]*(?::[^@]*)?@)?)([^/?@]*,[^/?@]*)(/[^?@]*)?(?:\?(.*))?")
_HOST_AND_PORT = re.compile(r"\[?(.*?)\]?(?::(\d+))?")
_SPARE_SECONDS = 5.0
_SERVER_FIRST = 1.0  # seconds more for the client, so that a server which can still answer names the cause


class Cursor(extensions.cursor):
    def execute(self, query: Any, vars: Any = None) -> None:
        connection: Any = self.connection
        statement = self.mogrify(query, vars)
        if not connection.in_transaction:
            statement = connection.preamble + statement
        super().execute(statement)
        connection.wait(connection.seconds + _SERVER_FIRST)

    def executemany(self, query: Any, vars_list: Iterable[Any]) -> None:
        extras.execute_batch(self, query, vars_list)


class Connection(extensions.connection):
    def configure(self, seconds: float, lock_wait: float | None = None, begin: bool = False) -> None:
        """Set the limits of what comes next. Without `begin`, each statement commits by itself."""
        self.seconds = seconds
        # The row locks assume this isolation level, whatever the database's default.
        self.preamble = (
            f"{'BEGIN' if begin else 'SET TRANSACTION'} ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL statement_timeout={min(seconds * 1000, 2**31 - 1):.0f};"
            f"SET LOCAL lock_timeout={min((lock_wait or seconds / 2) * 1000, 2**31 - 1):.0f};"
            # A worker that freezes inside a transaction must not keep its row locks from the reaper.
            + ("SET LOCAL idle_in_transaction_session_timeout='15s';" if begin else "")
        ).encode()

    @property
    def in_transaction(self) -> bool:
        return bool(self.get_transaction_status() != extensions.TRANSACTION_STATUS_IDLE)

    def _is_ready(self, events: int, milliseconds: int) -> bool:
        poller = select.poll()
        poller.register(self.fileno(), events)
        return bool(poller.poll(milliseconds))

    def has_hung_up(self) -> bool:
        """An idle connection is readable only once the server has closed it. A ping costs a round trip."""
        return bool(self.closed) or self._is_ready(select.POLLIN, 0)

    def wait(self, seconds: float) -> None:
        """Until the server has answered, or has been silent for `seconds`."""
        deadline = time.monotonic() + seconds
        try:
            while (state := self.poll()) != extensions.POLL_OK:
                if time.monotonic() > deadline:
                    self.close()
                    raise psycopg2.OperationalError(f"PostgreSQL did not answer within {seconds:g} s")
                # In slices, since bytes that TLS has already read wake nobody.
                if self._is_ready(select.POLLIN if state == extensions.POLL_READ else select.POLLOUT, 100):
                    deadline = time.monotonic() + seconds
        except psycopg2.Error:
            raise
        except BaseException:  # such as Ctrl-C, with the answer still on its way
            self.close()
            raise

    def commit(self) -> None:
        if self.closed or self.in_transaction:
            self.cursor().execute("COMMIT")

    def rollback(self) -> None:
        if not self.closed and self.in_transaction:
            self.cursor().execute("ROLLBACK")


def is_read_only(error: BaseException) -> bool:
    """As a server is in a failover. A new connection may reach the new primary."""
    return getattr(error, "pgcode", None) == "25006"


def _addresses(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each address of each host. In this mode libpq would not move on from one that is silent."""
    hosts, ports = (str(options.get(name) or "").split(",") for name in ("host", "port"))
    if "hostaddr" in options or not hosts[0]:
        yield {}
        return
    for host, port in zip(hosts, itertools.cycle(ports)):
        try:
            found = [] if host.startswith("/") else socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):  # libpq will say so
            found = []
        for address in [each[-1][0] for each in found] or [""]:
            yield {"host": host, "port": port or None, "hostaddr": address or None}


def _connect(options: dict[str, Any], seconds: float) -> Connection:
    if "," in str(options.get("host")):
        options = {"target_session_attrs": "read-write", **options}
    errors = []
    for address in _addresses(options):
        try:
            connection = Connection(extensions.make_dsn(**options | address), async_=True)
            connection.wait(int(options["connect_timeout"]) or seconds)
        except psycopg2.OperationalError as error:
            errors.append(str(error).strip())
        else:
            connection.cursor_factory = Cursor
            connection.configure(seconds)
            return connection
    raise psycopg2.OperationalError("; ".join(errors))


def _url(address: str) -> URL:
    if several := _SEVERAL_HOSTS.fullmatch(address):  # libpq's spelling, put into SQLAlchemy's
        start, hosts, path, query = several.groups("")
        pairs = [
            found.groups("5432") for each in hosts.split(",") if (found := _HOST_AND_PORT.fullmatch(each))
        ]
        listed = dict(zip(("host", "port"), map(",".join, zip(*pairs, strict=True)), strict=True))
        address = f"{start}{path or '/'}?{urlencode(listed)}&{query}"
    url = make_url(address).set(drivername="postgresql+psycopg2")
    url = url.set(query={**_DEFAULTS, **url.query})
    if not str(url.query["connect_timeout"]).isdecimal():
        raise InvalidInput("connect_timeout in BRAKELINE_DATABASE_URL must be a whole number of seconds")
    return url


class _Spares:
    """One process's connections that are back in its pool. The pool has no way to shrink."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._since: dict[Connection, float] = {}

    def add(self, connection: Connection) -> None:
        with self._lock:
            self._since[connection] = time.monotonic()

    def take(self, connection: Connection) -> None:
        """The pool gives out the one that came back last, so the others have not been needed."""
        with self._lock:
            self._since.pop(connection, None)
            for other, since in list(self._since.items()):
                if time.monotonic() > since + _SPARE_SECONDS:
                    del self._since[other]
                    other.close()


_spares: dict[int, _Spares] = defaultdict(_Spares)  # by process, since a fork must not close its parent's


def engine(address: str, seconds: float, pool_size: int) -> Engine:
    try:
        made = create_engine(
            _url(address),
            pool_size=pool_size,
            max_overflow=2,
            pool_timeout=seconds,
            pool_use_lifo=True,
            use_native_hstore=False,
            hide_parameters=True,
        )
    except InvalidInput:
        raise
    except (ArgumentError, ValueError):
        raise InvalidInput(
            "BRAKELINE_DATABASE_URL is not a valid URL; percent-encode any @, : or / in its password"
        ) from None

    @event.listens_for(made, "do_connect")
    def connect(_dialect: object, _record: object, _arguments: object, options: dict[str, Any]) -> Connection:
        return _connect(options, seconds)

    @event.listens_for(made, "handle_error")
    def drop_if_read_only(context: Any) -> None:
        context.is_disconnect |= is_read_only(context.original_exception)

    @event.listens_for(made, "checkin")
    def note_spare(connection: Connection | None, _record: object) -> None:
        if connection is not None:
            _spares[os.getpid()].add(connection)

    @event.listens_for(made, "checkout")
    def drop_if_closed(connection: Connection, _record: object, _proxy: object) -> None:
        _spares[os.getpid()].take(connection)
        if connection.has_hung_up():
            raise DisconnectionError
        connection.configure(seconds)  # whatever its last user chose

    return made
