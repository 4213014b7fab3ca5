"""Runs the ledger's statements on an application's own connection, inside its transaction."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import psycopg, psycopg2
from sqlalchemy.engine.result import IteratorResult, SimpleResultMetaData
from sqlalchemy.util.concurrency import in_greenlet

from brakeline.errors import InvalidInput
from brakeline.ledger import database
from brakeline.ledger.tables import jobs
from brakeline.settings import settings

# The same only for one table on one server, whichever address or pooler leads there.
_WHICH_LEDGER: sa.Select[Any] = sa.select(
    sa.literal_column(
        f"concat(to_regclass('{jobs.name}')::oid, ' ', current_database(), ' ', "
        "date_part('epoch', pg_postmaster_start_time()))"
    ).label("ledger")
)
_DIALECTS: dict[str, Any] = {"psycopg": psycopg.dialect, "psycopg2": psycopg2.dialect}
_OTHER_DATABASE = (
    "this connection cannot commit a job, since {}; set BRAKELINE_DATABASE_URL to your application's own "
    "PostgreSQL database and run `brakeline migrate`, or submit after your commit"
)


class _Driver:
    """A psycopg connection, with as much of SQLAlchemy's `Connection` as the ledger uses."""

    def __init__(self, connection: Any, driver: str) -> None:
        self._connection, self._driver = connection, driver
        self.dialect = _DIALECTS[driver](paramstyle="pyformat")

    def _run(self, sql: str, parameters: Any = None) -> list[Any]:
        plain = (  # whatever kind of cursor or row the application has chosen
            sys.modules["psycopg"].ClientCursor(
                self._connection, row_factory=sys.modules["psycopg.rows"].tuple_row
            )
            if self._driver == "psycopg"
            else sys.modules["psycopg2.extensions"].cursor(self._connection)
        )
        with plain as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall()) if cursor.description else []

    def execute(self, statement: Any, parameters: Any = None) -> Any:
        found = []
        for each in parameters if isinstance(parameters, list) else [parameters or {}]:
            expanded = statement.compile(dialect=self.dialect, column_keys=[*each]).construct_expanded_state(
                each
            )
            found += self._run(expanded.statement, expanded.parameters)
        return IteratorResult(SimpleResultMetaData(statement.exported_columns.keys()), iter(found))

    @contextmanager
    def begin_nested(self) -> Iterator[None]:
        is_alone = self._connection.autocommit and not self._connection.info.transaction_status
        self._run("BEGIN" if is_alone else "SAVEPOINT brakeline")
        try:
            yield
        except BaseException:
            self._run("ROLLBACK" if is_alone else "ROLLBACK TO brakeline; RELEASE brakeline")
            raise
        self._run("COMMIT" if is_alone else "RELEASE brakeline")


def _connection_of(given: Any) -> Any:
    """Asked at each use, since a session or Django may have moved to another connection."""
    if hasattr(given, "run_sync"):
        if not in_greenlet():
            raise InvalidInput(
                "with an async connection, await `asubmit`, or make this call in its `run_sync`"
            )
        given = getattr(given, "sync_session", None) or given.sync_connection
    if hasattr(given, "get_bind"):
        given = given.connection()
    elif hasattr(given, "ensure_connection"):  # Django's
        given.validate_no_broken_transaction()
        given.ensure_connection()
        given = given.connection
    if isinstance(given, sa.Connection) and given.dialect.name == "postgresql":
        return given
    for driver, kind in (("psycopg", "Connection"), ("psycopg2.extensions", "connection")):
        if driver in sys.modules and isinstance(given, getattr(sys.modules[driver], kind)):
            return _Driver(given, driver.partition(".")[0])
    if hasattr(given, "commit") and "psycopg" not in type(given).__module__:
        raise InvalidInput(_OTHER_DATABASE.format("it is not to PostgreSQL"))
    raise InvalidInput(
        "`using` takes Django's connection, a SQLAlchemy session or connection, or a blocking psycopg "
        f"connection, not {type(given).__name__}"
    )


@dataclass
class _Caller:
    given: Any
    pid: int = field(default_factory=os.getpid)  # a fork must leave the connection alone
    checked: bool = False

    def connection(self) -> Any:
        found = _connection_of(self.given)
        if not self.checked:
            if settings().embedded:
                raise InvalidInput(_OTHER_DATABASE.format("the ledger is the embedded one"))
            with database.reading() as own:
                if own.execute(_WHICH_LEDGER).scalar() != found.execute(_WHICH_LEDGER).scalar():
                    raise InvalidInput(_OTHER_DATABASE.format("it leads to another database or schema"))
            self.checked = True
        return found


_caller: ContextVar[_Caller | None] = ContextVar("brakeline_caller", default=None)
_in_tests: list[None] = []  # not a context variable, since a test client may serve in another thread


@contextmanager
def using(connection: Any) -> Iterator[None]:
    """In here, submits, signals and protected sends are part of this connection's transaction."""
    token = _caller.set(_Caller(connection))
    try:
        yield
    finally:
        _caller.reset(token)


@contextmanager
def in_a_test() -> Iterator[None]:
    """Nothing is published, and `using` does nothing."""
    _in_tests.append(None)
    try:
        yield
    finally:
        _in_tests.pop()


def offered() -> Any:
    """The connection that `using` was given."""
    caller = _caller.get()
    return caller.given if caller and caller.pid == os.getpid() and not _in_tests else None


def is_testing() -> bool:
    return bool(_in_tests)


def withholds_messages() -> bool:
    """A message would arrive before the commit, so the dispatcher sends it afterwards."""
    return is_testing() or offered() is not None


@contextmanager
def joined() -> Iterator[None]:
    """The ledger's verbs and reads in here run on the caller's connection, if `using` has one."""
    caller = _caller.get() if offered() is not None else None
    token = database.borrowed.set(caller and caller.connection())
    try:
        yield
    finally:
        database.borrowed.reset(token)
