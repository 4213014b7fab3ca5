"""Keeps the ledger's schema and the code in step."""

import fcntl
from pathlib import Path

from sqlalchemy import (
    Column,
    Connection,
    Engine,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    inspect,
    text,
)

from brakeline.errors import InvalidInput
from brakeline.ledger.tables import whole_schema

VERSION_TABLE = "brakeline_alembic_version"
_MIGRATIONS = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """Oldest first. Read from the file names, because importing Alembic would slow every command."""
    return sorted(path.name.partition("_")[0] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))


def _is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.execute(text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()
    known = revisions()
    if found is not None and found not in known:
        raise InvalidInput(
            f"the ledger's schema is at revision {found}, newer than the {known[-1]} that this Brakeline "
            "knows; upgrade Brakeline"
        )
    return bool(found == known[-1])


def ensure_current(engine: Engine) -> None:
    """An embedded ledger upgrades itself. A shared one changes only when its operator says so."""
    with engine.connect() as connection:
        if _is_current(connection):
            return
    if engine.dialect.name != "sqlite":
        raise InvalidInput("the ledger's tables are missing or out of date; run `brakeline migrate`")
    upgrade(engine)


def upgrade(engine: Engine) -> str:
    """One transaction, one process at a time: a second finds the work done."""
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # Switching to WAL ignores the busy time-out, so two first users queue on a file instead.
            with Path(f"{engine.url.database}.lock").open("w") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('brakeline:migrate'))")
        if engine.dialect.name == "sqlite" and not inspect(connection).has_table(VERSION_TABLE):
            _create(connection)
        elif not _is_current(connection):
            replay(connection, "head")
    return revisions()[-1]


def replay(connection: Connection, revision: str) -> None:
    """Run the migrations up to `revision`."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)


def _create(connection: Connection) -> None:
    """What the migrations would give, without Alembic: in CI, every run starts with a new embedded ledger."""
    whole_schema().create_all(connection, checkfirst=False)
    version = Table(
        VERSION_TABLE,
        MetaData(),
        Column("version_num", String(32)),
        PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
    )
    version.create(connection)
    connection.execute(version.insert().values(version_num=revisions()[-1]))
