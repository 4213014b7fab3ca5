"""Keeps the ledger's schema and the code in step.

A ledger records two revisions: the one that it is at, and the oldest whose code can still use it. So the
previous release's processes go on working through `migrate` and a rolling restart.
"""

import fcntl
import time
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    Engine,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    exc,
    inspect,
    select,
)

from brakeline.errors import InvalidInput, Locked
from brakeline.ledger.tables import whole_schema

# Raise it only for a migration that older code cannot live with, and never past the previous release's.
OLDEST_CODE = "0005"

_MIGRATIONS = Path(__file__).parent / "migrations"
_MIGRATION_SECONDS = 86_400
# While a migration waits for a table, all who want that table wait behind it. So it gives way, and returns.
_LOCK_WAIT, _TRIES = 0.5, 20


def _revision_table(name: str) -> Table:
    """In the shape of Alembic's own."""
    key = PrimaryKeyConstraint("version_num", name=f"{name}_pkc")
    return Table(name, MetaData(), Column("version_num", String(32)), key)


REVISION = _revision_table("brakeline_revision")
# Code at 0005 reads this table alone, and wants to find its own revision there.
OLDEST = _revision_table("brakeline_alembic_version")


def revisions() -> list[str]:
    """Oldest first. Read from the file names, because importing Alembic would slow every command."""
    return sorted(path.name.partition("_")[0] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))


def _read(connection: Connection, table: Table) -> str | None:
    return connection.execute(select(table)).scalar() if inspect(connection).has_table(table.name) else None


def _write(connection: Connection, table: Table, revision: str) -> None:
    table.create(connection, checkfirst=True)
    connection.execute(table.delete())
    connection.execute(table.insert().values(version_num=revision))


def _revision(connection: Connection) -> str:
    """The ledger's, or nothing for an empty one. Refuses one that this code is too old for."""
    oldest, known = _read(connection, OLDEST) or "", revisions()[-1]
    if oldest > known:
        raise InvalidInput(
            f"the ledger's schema needs code at revision {oldest}, newer than the {known} that this "
            "Brakeline knows; upgrade Brakeline"
        )
    return _read(connection, REVISION) or oldest


def ensure_usable(engine: Engine) -> None:
    """An embedded ledger upgrades itself. A shared one changes only when its operator says so."""
    with engine.connect() as connection:
        if _revision(connection) >= revisions()[-1]:
            return
    if engine.dialect.name != "sqlite":
        raise InvalidInput("the ledger's tables are missing or out of date; run `brakeline migrate`")
    upgrade(engine)


def upgrade(engine: Engine) -> str:
    for _ in range(_TRIES):
        try:
            return _upgrade(engine)
        except exc.DBAPIError as error:
            code = getattr(error.orig, "pgcode", None)
            if code in ("42501", "3F000"):  # no right, or no schema that the user may use
                cause = str(error.orig).partition("\n")[0]
                raise InvalidInput(
                    f"the database user may not create or change the ledger's tables ({cause}); "
                    "migrate as their owner, or as a user with CREATE on the schema"
                ) from None
            if code not in ("55P03", "40P01"):  # a lock time-out, or a deadlock
                raise
        time.sleep(_LOCK_WAIT)
    raise Locked("another session keeps a table of the ledger locked, so nothing was migrated; try again")


def _take_turn(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        # Switching to WAL ignores the busy time-out, so two first users queue on a file instead.
        with Path(f"{connection.engine.url.database}.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        driver: Any = connection.connection.driver_connection
        driver.configure(_MIGRATION_SECONDS, begin=True)
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('brakeline:migrate'))")
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_WAIT}s'")


def _upgrade(engine: Engine) -> str:
    """One transaction, one process at a time: a second finds the work done."""
    with engine.begin() as connection:
        _take_turn(connection)
        found, known = _revision(connection), revisions()[-1]
        if found >= known:
            return found
        if not found and engine.dialect.name == "sqlite":
            # What the migrations would give, without Alembic: in CI, every run starts with a new ledger.
            whole_schema().create_all(connection, checkfirst=False)
            _write(connection, REVISION, known)
        else:
            if found:
                _write(connection, REVISION, found)
            replay(connection, "head")
        _write(connection, OLDEST, OLDEST_CODE)
    return known


def replay(connection: Connection, revision: str) -> None:
    """Run the migrations up to `revision`."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
