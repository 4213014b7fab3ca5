"""The statements that every phase pays for, each written once and run in the way that suits the database.

SQLite runs a statement and its sequel in turn. PostgreSQL plans the two once, and runs them as a whole
transaction in one round trip: planning, and the round trips of a transaction, would cost several times the
writes themselves. Behind a pooler nothing is prepared, since the next statement may meet another session.
"""

import hashlib
import re
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from sqlalchemy import FromClause, Insert, Update, bindparam, func, literal_column, select
from sqlalchemy.dialects import postgresql

from brakeline.ledger import database
from brakeline.ledger.database import Transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs
from brakeline.settings import settings

_Query = Any  # a select, or an insert or update that returns its row
_MISSING, _EXISTS = "26000", "42P05"  # SQLSTATE, of a prepared statement


def _is_pooled(cursor: Any) -> bool:
    """A pooler greets each client with a process id of its own making."""
    cursor.execute("SELECT pg_backend_pid()")
    return bool(cursor.fetchone()[0] != cursor.connection.get_backend_pid())


class Statement:
    """It finds or changes one job. If there is one, each of `then` makes a sequel from that job's row.

    `before` runs first in the same transaction, so the statement sees all that was committed while that one
    waited for a lock. `columns` are all that PostgreSQL need send back, and `on_sqlite` is for a statement
    that it spells apart.
    """

    def __init__(
        self,
        query: _Query,
        then: Sequence[Callable[[FromClause], Insert | Update]] = (),
        columns: Sequence[str] = (),
        on_sqlite: _Query | None = None,
        before: "Statement | None" = None,
    ) -> None:
        self._query, self._on_sqlite = query, query if on_sqlite is None else on_sqlite
        self._sequels = [each(select(jobs).where(jobs.c.id == bindparam("job")).subquery()) for each in then]
        self._whole, self._steps = query, [before, self] if before else [self]
        if then:
            job = ready = query.cte("job")
            self._whole = select(*(job.c[name] for name in columns) if columns else job.c)
            for number, each in enumerate(then):
                sequel = each(ready).returning(literal_column("1")).cte(f"sequel{number}")
                self._whole = self._whole.add_cte(sequel)
                # PostgreSQL runs them in any order, unless each reads the one before.
                ready = (
                    select(job)
                    .where(select(func.count()).select_from(sequel).scalar_subquery() >= 0)
                    .subquery()
                )

    def first(self, parameters: Mapping[str, Any], lock_wait: float | None = None) -> JobRow | None:
        """As a transaction of its own."""
        if connection := database.borrowed.get():
            return self.first_in(Transaction(connection), parameters)
        if not settings().embedded:
            return self._in_one_trip([parameters], lock_wait)
        with database.reading() if self._query.is_select else database.transaction() as tx:
            return self.first_in(tx, parameters)

    def run_all(self, batch: Sequence[Mapping[str, Any]], lock_wait: float | None = None) -> None:
        """For many jobs, with one commit."""
        if not settings().embedded:
            self._in_one_trip(batch, lock_wait)
            return
        with database.transaction() as tx:
            for parameters in batch:
                self.first_in(tx, parameters)

    def first_in(self, tx: Transaction, parameters: Mapping[str, Any]) -> JobRow | None:
        for step in self._steps:
            job = tx.execute(step._query if tx.on_postgres else step._on_sqlite, parameters).first()
        for sequel in self._sequels if job is not None else ():
            tx.execute(sequel, parameters)
        return job

    @cached_property
    def _compiled(self) -> tuple[str, str, dict[str, Any], Any]:
        """Its name, its SQL, its parameters' defaults in order, and the type of its row."""
        compiled: Any = self._whole.compile(dialect=postgresql.dialect(paramstyle="numeric_dollar"))  # type: ignore[no-untyped-call]
        name = "brakeline_" + hashlib.blake2b(compiled.string.encode(), digest_size=8).hexdigest()
        defaults = {key: compiled.binds[key].value for key in compiled.positiontup}
        row = namedtuple("row", self._whole.exported_columns.keys())  # type: ignore[misc]
        return name, compiled.string, defaults, row

    @cached_property
    def _unprepared(self) -> str:
        return re.sub(r"\$(\d+)", r"%(\1)s", self._compiled[1].replace("%", "%%"))

    def _prepared_call(self, cursor: Any, prepared: set[str], given: Mapping[str, Any]) -> bytes:
        name, sql, defaults, _row = self._compiled
        prepare = "" if name in prepared else f"PREPARE {name} AS {sql.replace('%', '%%')};"
        prepared.add(name)
        values = [given.get(key, default) for key, default in defaults.items()]
        return bytes(cursor.mogrify(f"{prepare}EXECUTE {name}({', '.join(['%s'] * len(values))})", values))

    def _unprepared_call(self, cursor: Any, given: Mapping[str, Any]) -> bytes:
        numbered = enumerate(self._compiled[2].items(), 1)
        return bytes(cursor.mogrify(self._unprepared, {str(at): given.get(*each) for at, each in numbered}))

    def _in_one_trip(self, batch: Sequence[Mapping[str, Any]], lock_wait: float | None) -> JobRow | None:
        """The last one's row."""
        calls = [(step, given) for given in batch for step in self._steps]
        with database.bare_cursor(lock_wait) as (cursor, notes):
            if "prepared" not in notes:
                notes["prepared"] = None if _is_pooled(cursor) else set()
            if (prepared := notes["prepared"]) is not None:
                try:
                    cursor.execute(
                        b";".join(step._prepared_call(cursor, prepared, given) for step, given in calls)
                    )
                except cursor.connection.DatabaseError as error:
                    if error.pgcode not in (_MISSING, _EXISTS):
                        raise
                    notes["prepared"] = None  # a pooler after all. Nothing has been committed.
            if notes["prepared"] is None:
                cursor.execute(b";".join(step._unprepared_call(cursor, given) for step, given in calls))
            found = cursor.fetchone()
        return cast(JobRow, self._compiled[3]._make(found)) if found else None
