"""Transactions on the ledger that the settings name."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, CursorResult, Double, Engine, Executable, Table, exc, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from brakeline.errors import InvalidInput, LedgerUnavailable
from brakeline.ledger import connections, schema
from brakeline.redaction import redact
from brakeline.settings import settings


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _now_on_sqlite(*_args: Any, **_options: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(_Now, "postgresql")
def _now_on_postgres(*_args: Any, **_options: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


NOW = _Now()


@dataclass
class Transaction:
    connection: Connection
    committed: list[Callable[[], object]] = field(default_factory=list)

    @property
    def on_postgres(self) -> bool:
        return self.connection.dialect.name == "postgresql"

    def execute(self, statement: Executable, parameters: Any = None) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def now(self) -> float:
        return float(self.execute(select(NOW)).scalar_one())

    def after_commit(self, action: Callable[[], object]) -> None:
        """Defer `action`, such as a log line, so that a rolled-back change announces nothing."""
        self.committed.append(action)

    def lock(self, name: str) -> None:
        """Hold a named lock until this transaction ends. SQLite's single writer already is one."""
        if self.on_postgres:
            key = int.from_bytes(
                hashlib.blake2b(f"brakeline:{name}".encode(), digest_size=8).digest(), signed=True
            )
            self.execute(select(func.pg_advisory_xact_lock(key)))


def upsert(tx: Transaction, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return postgresql.insert(table) if tx.on_postgres else sqlite.insert(table)


class _Database:
    """This process's pool. No connection crosses a fork."""

    def __init__(self) -> None:
        # Held through each SQLite transaction, so that a fork waits until none is open: a child that
        # inherits an open SQLite file believes it holds locks that it does not, and can corrupt it.
        self.lock = threading.RLock()
        self.address: str | None = None
        self.engine: Engine | None = None
        self.checked = False
        self.inherited: list[object] = []
        self._in_hand: Any = None

    def current(self) -> Engine:
        found = settings()
        address = found.database_url or f"{found.home}/ledger.db"
        with self.lock:
            if self.engine is None or address != self.address:
                self.close()
                self.engine = (
                    connections.sqlite_engine(found.home / "ledger.db")
                    if found.embedded
                    else connections.postgres_engine(address)
                )
                self.address, self.checked = address, False
            return self.engine

    def ready(self) -> Engine:
        with self.lock:
            engine = self.current()
            if not self.checked:
                schema.ensure_current(engine)
                self.checked = True
            return engine

    def borrow(self) -> Any:
        """A connection for one bare statement: the last one's, since a checkout costs more than a claim."""
        with self.lock:
            engine = self.ready()
            pooled, self._in_hand = self._in_hand, None
        if pooled is not None:
            if not connections.has_hung_up(pooled.driver_connection):
                return pooled
            pooled.invalidate()
        try:
            pooled = engine.raw_connection()
        except (exc.TimeoutError, engine.dialect.loaded_dbapi.Error) as error:
            raise _unavailable(error) from None
        pooled.driver_connection.autocommit = True  # type: ignore[union-attr]
        return pooled

    def keep(self, pooled: Any) -> None:
        """Hold on to a borrowed connection, unless another thread may be waiting for it."""
        with self.lock:
            if pooled._pool is self.engine.pool and pooled._pool.checkedout() == 1:  # type: ignore[union-attr]
                self._in_hand = pooled
                return
        pooled.close()

    def put_back(self) -> None:
        with self.lock:
            if self._in_hand is not None:
                self._in_hand.close()
                self._in_hand = None

    def close(self) -> None:
        with self.lock:
            self.put_back()
            if self.engine is not None:
                self.engine.dispose()

    def before_fork(self) -> None:
        self.lock.acquire()
        if self.engine is not None and self.engine.dialect.name == "sqlite":
            self.engine.dispose()

    def after_fork_in_parent(self) -> None:
        self.lock.release()

    def after_fork_in_child(self) -> None:
        self.lock = threading.RLock()
        if self.engine is not None:
            # The parent's sockets: neither used nor closed here.
            self.inherited += [self.engine.pool, self._in_hand]
            self._in_hand = None
            self.engine.dispose(close=False)


_database = _Database()
os.register_at_fork(
    before=_database.before_fork,
    after_in_parent=_database.after_fork_in_parent,
    after_in_child=_database.after_fork_in_child,
)
disconnect = _database.close


def _unavailable(error: BaseException | None) -> LedgerUnavailable:
    cause = " ".join(str(error).split())
    place = (_database.address or "").rpartition("@")[2].partition("?")[0]  # without its login
    return LedgerUnavailable(redact(f"cannot use the ledger at {place}: {cause}"))


@contextmanager
def _reporting_outages() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError as error:
        raise LedgerUnavailable("every connection to the ledger stayed busy") from error
    except exc.DBAPIError as error:
        if isinstance(error, exc.ProgrammingError) and error.statement is None:  # on connecting
            raise InvalidInput(redact(f"BRAKELINE_DATABASE_URL is not valid: {error.orig}".strip())) from None
        is_outage = type(error) in (exc.OperationalError, exc.InterfaceError, exc.DatabaseError)
        if not (is_outage or error.connection_invalidated):
            raise
        raise _unavailable(error.orig) from None


@contextmanager
def _begin(writes: bool) -> Iterator[Transaction]:
    with _reporting_outages():
        engine = _database.ready()
        _database.put_back()
        is_sqlite = engine.dialect.name == "sqlite"
        with _database.lock if is_sqlite else nullcontext(), engine.begin() as connection:
            if is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            elif not writes:  # each read sees the newest commits either way, and this saves two round trips
                connection.connection.driver_connection.autocommit = True  # type: ignore[union-attr]
            tx = Transaction(connection)
            yield tx
    for action in tx.committed:
        action()


def transaction() -> AbstractContextManager[Transaction]:
    """A transaction that writes. On SQLite it takes the write lock first, so it never fails to upgrade."""
    return _begin(writes=True)


def reading() -> AbstractContextManager[Transaction]:
    return _begin(writes=False)


@contextmanager
def bare_cursor() -> Iterator[tuple[Any, set[str]]]:
    """A psycopg2 cursor on which each statement commits, and the names prepared on its connection."""
    with _reporting_outages():
        pooled = _database.borrow()
    connection = pooled.driver_connection
    try:
        yield connection.cursor(), pooled.info.setdefault("prepared", set())
    except BaseException as error:
        is_outage = isinstance(error, connection.OperationalError) or connection.closed
        pooled.invalidate()
        if (is_outage or connections.is_read_only(error)) and isinstance(error, Exception):
            raise _unavailable(error) from None
        raise
    _database.keep(pooled)


def connect(count: int = 1) -> None:
    """Open `count` connections now, so that a process holds as many idle as it does under load."""
    with _reporting_outages(), _database.lock, ExitStack() as held:
        for _ in range(count):
            held.enter_context(_database.ready().connect())


def migrate() -> str:
    """Bring the ledger to this code's schema, and return that revision."""
    with _reporting_outages(), _database.lock:
        return schema.upgrade(_database.current())
