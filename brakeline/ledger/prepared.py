"""Statements that PostgreSQL plans once and runs as a whole transaction in one round trip.

Every phase pays for a claim and a settle. Planning them, and the round trips of a transaction, would
cost several times the writes themselves. Behind a pooler they are not prepared, since the next statement
may meet another session, and the pool's other clients would inherit them.
"""

import hashlib
import re
from collections import namedtuple
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

from sqlalchemy.dialects import postgresql
from sqlalchemy.sql.selectable import TypedReturnsRows

from brakeline.ledger import database
from brakeline.ledger.rows import JobRow

_MISSING, _EXISTS = "26000", "42P05"  # SQLSTATE, of a prepared statement


def _is_pooled(cursor: Any) -> bool:
    """A pooler greets each client with a process id of its own making."""
    cursor.execute("SELECT pg_backend_pid()")
    return bool(cursor.fetchone()[0] != cursor.connection.get_backend_pid())


class Prepared:
    def __init__(self, statement: TypedReturnsRows[*tuple[Any, ...]]) -> None:
        self.statement = statement

    @cached_property
    def _compiled(self) -> tuple[str, str, dict[str, Any], Any]:
        """Its name, its SQL, its parameters' defaults in order, and the type of its row."""
        compiled: Any = self.statement.compile(dialect=postgresql.dialect(paramstyle="numeric_dollar"))  # type: ignore[no-untyped-call]
        name = "brakeline_" + hashlib.blake2b(compiled.string.encode(), digest_size=8).hexdigest()
        defaults = {key: compiled.binds[key].value for key in compiled.positiontup}
        row = namedtuple("row", self.statement.exported_columns.keys())  # type: ignore[misc]
        return name, compiled.string, defaults, row

    @cached_property
    def _unprepared(self) -> str:
        return re.sub(r"\$(\d+)", r"%(\1)s", self._compiled[1].replace("%", "%%"))

    def _execute_prepared(self, cursor: Any, prepared: set[str], values: list[Any]) -> None:
        name, sql, _defaults, _row = self._compiled
        prepare = "" if name in prepared else f"PREPARE {name} AS {sql.replace('%', '%%')};"
        prepared.add(name)
        cursor.execute(f"{prepare}EXECUTE {name}({', '.join(['%s'] * len(values))})", values)

    def first(self, parameters: Mapping[str, Any], lock_wait: float | None = None) -> JobRow | None:
        _name, _sql, defaults, row = self._compiled
        values = [parameters.get(key, default) for key, default in defaults.items()]
        with database.bare_cursor(lock_wait) as (cursor, notes):
            if "prepared" not in notes:
                notes["prepared"] = None if _is_pooled(cursor) else set()
            if notes["prepared"] is not None:
                try:
                    self._execute_prepared(cursor, notes["prepared"], values)
                except cursor.connection.DatabaseError as error:
                    if error.pgcode not in (_MISSING, _EXISTS):
                        raise
                    notes["prepared"] = None  # a pooler after all. Nothing has run yet.
            if notes["prepared"] is None:
                cursor.execute(self._unprepared, {str(at): value for at, value in enumerate(values, 1)})
            found = cursor.fetchone()
        return cast(JobRow, row._make(found)) if found else None
