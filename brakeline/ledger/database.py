"""Transactions on the ledger that the settings name."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, CursorResult, Double, Engine, Executable, Table, exc, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from brakeline.errors import BrakelineError, InvalidInput, LedgerUnavailable, Locked
from brakeline.ledger import schema
from brakeline.ledger import sqlite as embedded
from brakeline.redaction import redact
from brakeline.settings import settings
from brakeline.tasks.compat import hide_statements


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

POOL_SIZE = 3
# Seconds to wait for a lock, for whoever serves many jobs and so must not wait for one.
BRIEFLY = 0.1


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

    def reads_a_snapshot(self) -> bool:
        """As an application's may. The ledger's own see each new commit."""
        level = select(func.current_setting("transaction_isolation").label("level"))
        return borrowed.get() is not None and self.execute(level).scalar() != "read committed"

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
        self._in_hand: list[Any] = []

    def current(self) -> Engine:
        found = settings()
        address = found.database_url or f"{found.home}/ledger.db"
        with self.lock:
            if self.engine is None or address != self.address:
                self.close()
                if found.embedded:
                    self.engine = embedded.engine(found.home / "ledger.db")
                else:
                    from brakeline.ledger import postgres

                    self.engine = postgres.engine(address, found.database_timeout_seconds, POOL_SIZE)
                hide_statements(self.engine, "sentry_sdk")  # or each poll would be a root span
                self.address, self.checked = address, False
            return self.engine

    def ready(self) -> Engine:
        engine = self.current()
        if not self.checked:
            with self.turn(engine):
                schema.ensure_usable(engine)
            self.checked = True
        return engine

    def turn(self, engine: Engine) -> AbstractContextManager[object]:
        """On PostgreSQL threads do not queue, or their waits for a frozen server would add up."""
        return self.lock if engine.dialect.name == "sqlite" else nullcontext()

    def borrow(self) -> Any:
        """A connection for one bare statement: the last one's, since a checkout costs more than a claim."""
        engine = self.ready()
        with self.lock:
            pooled = self._in_hand.pop() if self._in_hand else None
        if pooled is not None:
            if not pooled.driver_connection.has_hung_up():
                return pooled
            pooled.invalidate()
        try:
            pooled = engine.raw_connection()
        except engine.dialect.loaded_dbapi.Error as error:
            raise _translated(error) from None
        pooled.info["pool"] = engine.pool
        return pooled

    def keep(self, pooled: Any) -> None:
        """Hold on to a borrowed connection, unless another thread may be waiting for it."""
        with self.lock:
            pool: Any = self.engine and self.engine.pool
            if pooled.info["pool"] is pool and pool.checkedout() <= POOL_SIZE:
                self._in_hand.append(pooled)
                return
        pooled.close()

    def put_back(self) -> None:
        with self.lock:
            while self._in_hand:
                self._in_hand.pop().close()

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
            self._in_hand = []
            self.engine.dispose(close=False)


_database = _Database()
os.register_at_fork(
    before=_database.before_fork,
    after_in_parent=_database.after_fork_in_parent,
    after_in_child=_database.after_fork_in_child,
)
disconnect = _database.close


def _translated(error: BaseException | None, unanswered: bool = False) -> BrakelineError:
    """Brakeline's error for the driver's. `unanswered` says that the line broke during a commit."""
    code = getattr(error, "pgcode", None)
    # Of a server's error, the first line alone: the others quote the statement and the row.
    cause = " ".join((str(error).partition("\n")[0] if code else str(error)).split())
    if any(kind.__name__ in ("IntegrityError", "DataError") for kind in type(error).__mro__):
        return BrakelineError(redact(f"the ledger refused a change: {cause}"))
    if code == "55P03":
        return Locked("another session has locked what this needs in the ledger; try again once it has ended")
    place = (_database.address or "").rpartition("@")[2].partition("?")[0]  # without its login
    outage = LedgerUnavailable(redact(f"cannot use the ledger at {place}: {cause}"))
    outage.may_have_committed = unanswered
    return outage


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        raise LedgerUnavailable("every connection to the ledger stayed busy") from None
    except exc.DBAPIError as error:
        if isinstance(error, exc.ProgrammingError) and error.statement is None:  # on connecting
            raise InvalidInput(redact(f"BRAKELINE_DATABASE_URL is not valid: {error.orig}".strip())) from None
        raise _translated(error.orig) from None


@contextmanager
def _begin(writes: bool, lock_wait: float | None = None) -> Iterator[Transaction]:
    with _translating_errors():
        engine = _database.ready()
        _database.put_back()
        with _database.turn(engine), engine.connect() as connection:
            tx = Transaction(connection)
            if tx.on_postgres:  # each read sees the newest commits either way, so it needs no BEGIN
                driver: Any = connection.connection.driver_connection
                driver.configure(driver.seconds, lock_wait, begin=writes)
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield tx
            try:
                connection.commit()
            except exc.DBAPIError as error:
                raise _translated(error.orig, unanswered=error.connection_invalidated) from None
    for action in tx.committed:
        action()


borrowed: ContextVar[Any] = ContextVar("brakeline_borrowed", default=None)  # an application's connection


@contextmanager
def _within(connection: Any, writes: bool) -> Iterator[Transaction]:
    """Its owner commits, so nothing is announced."""
    with connection.begin_nested() if writes else nullcontext():
        yield Transaction(connection)


def transaction(lock_wait: float | None = None) -> AbstractContextManager[Transaction]:
    """A transaction that writes. On SQLite it takes the write lock first, so it never fails to upgrade.

    On PostgreSQL it raises `Locked` after `lock_wait` seconds, by default half the database time-out.
    """
    return _within(found, True) if (found := borrowed.get()) else _begin(True, lock_wait)


def reading() -> AbstractContextManager[Transaction]:
    return _within(found, False) if (found := borrowed.get()) else _begin(writes=False)


@contextmanager
def bare_cursor(lock_wait: float | None = None) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A psycopg2 cursor on which each statement commits, and a place for notes on its connection."""
    with _translating_errors():
        pooled = _database.borrow()
    connection = pooled.driver_connection
    connection.configure(connection.seconds, lock_wait)
    try:
        yield connection.cursor(), pooled.info
    except BaseException as error:
        unanswered = bool(connection.closed)
        pooled.invalidate()
        if isinstance(error, connection.Error):
            raise _translated(error, unanswered) from None
        raise
    _database.keep(pooled)


def connect() -> None:
    """Open a connection now, so that the first job does not wait for one."""
    with _translating_errors(), _database.turn(engine := _database.ready()):
        engine.connect().close()


def migrate() -> str:
    """Bring the ledger to this code's schema, and return the revision that it is at."""
    with _translating_errors(), _database.lock:
        return schema.upgrade(_database.current())
