"""Statements that PostgreSQL plans once and runs as a whole transaction in one round trip.

Every phase pays for a claim and a settle. Planning them, and the round trips of a transaction, would
cost several times the writes themselves.
"""

import hashlib
from collections import namedtuple
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

from sqlalchemy.dialects import postgresql
from sqlalchemy.sql.selectable import TypedReturnsRows

from brakeline.ledger import database
from brakeline.ledger.rows import JobRow

_MISSING, _EXISTS = "26000", "42P05"  # SQLSTATE, of a prepared statement
_TRIES = 4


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

    def first(self, parameters: Mapping[str, Any]) -> JobRow | None:
        name, sql, defaults, row = self._compiled
        values = [parameters.get(key, default) for key, default in defaults.items()]
        execute = f"EXECUTE {name}({', '.join(['%s'] * len(values))})"
        with database.bare_cursor() as (cursor, prepared):
            for tries_left in reversed(range(_TRIES)):
                try:
                    prepare = "" if name in prepared else f"PREPARE {name} AS {sql.replace('%', '%%')};"
                    prepared.add(name)
                    cursor.execute(prepare + execute, values)
                    break
                except cursor.connection.DatabaseError as error:
                    # Behind a pooler, each statement may meet another session. Nothing has run yet.
                    if error.pgcode not in (_MISSING, _EXISTS) or not tries_left:
                        raise
                    if error.pgcode == _MISSING:
                        prepared.discard(name)
            found = cursor.fetchone()
        return cast(JobRow, row._make(found)) if found else None
