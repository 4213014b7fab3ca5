"""Keeps the ledger's schema and the code in step.

A ledger records two revisions: the one that it is at, and the oldest whose code can still use it. So the
previous release's processes go on working through `migrate` and a rolling restart.
"""

import fcntl
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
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

from brakeline import plugins
from brakeline.errors import InvalidInput, Locked
from brakeline.ledger import tables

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


@dataclass(frozen=True)
class History:
    """One chain of migrations, the engine's or a plugin's, and the table that holds its revision."""

    table: Table
    folder: Path
    metadata: Callable[[], MetaData]

    @property
    def head(self) -> str:
        """Read from the file names, because importing Alembic would slow every command."""
        return max((path.name.partition("_")[0] for path in self.folder.glob("[0-9]*.py")), default="")


ENGINE = History(REVISION, _MIGRATIONS / "versions", lambda: tables.metadata)


def _tables_of(plugin: plugins.Plugin) -> MetaData:
    return plugin.hook("tables", "metadata") or MetaData()


@cache
def histories() -> list[History]:
    """Of every installed plugin, loaded or not: the processes that share a ledger may load different ones."""
    return [ENGINE] + [
        History(
            _revision_table(f"brakeline_revision_{name}"),
            plugin.folder / "migrations",
            partial(_tables_of, plugin),
        )
        for name, plugin in plugins.installed().items()
        if plugin.has("tables")
    ]


def _write(connection: Connection, table: Table, revision: str) -> None:
    table.create(connection, checkfirst=True)
    connection.execute(table.delete())
    if revision:
        connection.execute(table.insert().values(version_num=revision))


def _behind(connection: Connection) -> dict[History, str | None]:
    """Each chain that needs work, and its revision if it has one. Refuses a ledger that is too new."""
    present = inspect(connection).get_table_names()

    def read(table: Table) -> str | None:
        return connection.execute(select(table)).scalar() or "" if table.name in present else None

    oldest = read(OLDEST)
    if oldest and oldest > ENGINE.head:
        raise InvalidInput(
            f"the ledger's schema needs code at revision {oldest}, newer than the {ENGINE.head} that this "
            "Brakeline knows; upgrade Brakeline"
        )
    found = {each: read(each.table) for each in histories()}
    found[ENGINE] = found[ENGINE] or oldest
    return {each: at for each, at in found.items() if at is None or at < each.head}


def ensure_usable(engine: Engine) -> None:
    """An embedded ledger upgrades itself. A shared one changes only when its operator says so."""
    with engine.connect() as connection:
        if not _behind(connection):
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
        for history, found in _behind(connection).items():
            # Migrations 0002 to 0005 made the built-in plugins' tables, which so can precede their revision.
            if found is None and not any(map(inspect(connection).has_table, history.metadata().tables)):
                # What the migrations would give, without Alembic: in CI, every run starts with a new ledger.
                history.metadata().create_all(connection, checkfirst=False)
                _write(connection, history.table, history.head)
            else:
                _write(connection, history.table, found or "")
                replay(connection, history, "head")
            if history is ENGINE:
                _write(connection, OLDEST, OLDEST_CODE)
        return str(connection.execute(select(REVISION)).scalar_one())


def replay(connection: Connection, history: History, revision: str) -> None:
    """Run a chain's migrations up to `revision`."""
    if not history.head:
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": history.table.name})
    for option, path in {"script_location": _MIGRATIONS, "version_locations": history.folder}.items():
        config.set_main_option(option, str(path).replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    command.upgrade(config, revision)
