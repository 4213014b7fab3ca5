import re
from contextlib import closing

import psycopg2
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import CheckConstraint, NullPool, create_engine, insert, inspect, text, update

import brakeline
from brakeline.ledger import database, schema
from brakeline.ledger.database import transaction
from brakeline.ledger.tables import jobs, receipts
from tests.ledger import steps


def migrated(connection):
    for history in schema.histories():
        history.table.create(connection)
        schema.replay(connection, history, "head")
    schema.OLDEST.create(connection)


def test_the_migrations_give_the_schema_and_every_name_is_brakelines(postgres):
    wanted = [history.metadata() for history in schema.histories()]
    url = postgres.new_url().replace("postgresql", "postgresql+psycopg2")
    with create_engine(url, poolclass=NullPool).begin() as connection:
        migrated(connection)
        differences = compare_metadata(MigrationContext.configure(connection), wanted)
        revisions = [schema.OLDEST, *(history.table for history in schema.histories())]
        assert {(kind, table.name) for kind, table in differences} == {
            ("remove_table", each.name) for each in revisions
        }
        found = inspect(connection)
        assert all(name.startswith("brakeline_") for name in found.get_table_names())
        for table in (table for metadata in wanted for table in metadata.tables.values()):
            constraints = table.constraints.union(*(column.constraints for column in table.c))
            checks = {each.name for each in constraints if isinstance(each, CheckConstraint)}
            assert {
                each["name"] for each in found.get_check_constraints(table.name)
            } == checks  # Alembic does not


def test_a_new_embedded_ledger_is_what_the_migrations_would_give(site):
    def definitions(connection):
        rows = connection.execute(text("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL"))
        # A migration adds a column at the end, wherever the table's definition has it.
        return {name: sorted(re.split(r"[\s,]*[,\n][\s,]*", sql)) for name, sql in rows}

    with transaction() as tx, create_engine("sqlite://", poolclass=NullPool).begin() as other:
        migrated(other)
        assert definitions(tx.connection) == definitions(other)


def test_a_schema_that_needs_newer_code_is_refused(ledger):
    with transaction() as tx:
        tx.execute(text(f"UPDATE {schema.OLDEST.name} SET version_num = '9999'"))
    for command in (["jobs", "list"], ["migrate"]):
        assert "newer than" in ledger.cli(*command, code=2).stderr


def test_a_shared_ledger_changes_only_when_it_is_told_to(cluster, postgres):
    cluster.configure(database_url=postgres.new_url())
    with pytest.raises(brakeline.InvalidInput, match="run `brakeline migrate`"):
        brakeline.list_jobs()
    assert [process.wait() for process in [cluster.start("migrate") for _ in range(2)]] == [0, 0]
    assert brakeline.list_jobs() == []


@pytest.mark.parametrize("size", ["site", "cluster"])
@pytest.mark.parametrize("revision", ["0001", "0005"])
def test_an_older_ledger_is_upgraded_with_its_jobs_and_still_lets_the_last_release_in(
    request, size, revision
):
    site = request.getfixturevalue(size)
    site.home.mkdir()
    url = f"sqlite:///{site.home}/ledger.db"
    if size == "cluster":
        site.configure(database_url=request.getfixturevalue("postgres").new_url())
        url = site.settings["database_url"].replace("postgresql", "postgresql+psycopg2")
    with create_engine(url, poolclass=NullPool).begin() as connection:
        schema.replay(connection, schema.ENGINE, revision)
        connection.execute(text(f"ALTER TABLE {schema.REVISION.name} RENAME TO moved"))
        connection.execute(text(f"CREATE TABLE {schema.OLDEST.name} AS SELECT * FROM moved"))
        connection.execute(text("DROP TABLE moved"))
        row = {
            "id": "old",
            "root_id": "old",
            "pipeline": "p",
            "status": "queued",
            "phase": "first",
            "payload": "{}",
        }
        row |= dict.fromkeys(
            ("version", "attempt", "cap", "waits", "priority", "created_at", "due_at", "depth"), 1
        )
        connection.execute(insert(jobs).values(**row, policy=steps.POLICY.stored))
    if size == "cluster":  # an embedded one upgrades itself
        site.cli("migrate")
    assert site.json("jobs", "show", "old", "--json")["status"] == "queued"
    with transaction() as tx:
        found = [tx.execute(table.select()).scalar() for table in (schema.OLDEST, schema.REVISION)]
    assert found == ["0005", schema.ENGINE.head]


def test_migrate_gives_up_on_a_table_that_stays_locked(cluster, monkeypatch):
    monkeypatch.setattr(schema, "_LOCK_WAIT", 0.01)
    with closing(psycopg2.connect(cluster.settings["database_url"])) as other:
        other.cursor().execute(f"LOCK {schema.OLDEST.name}")
        with pytest.raises(brakeline.LedgerUnavailable, match="nothing was migrated"):
            database.migrate()


def test_migrate_without_the_right_to_create_tables_says_so_in_one_line(cluster, postgres):
    postgres.query("CREATE ROLE guest LOGIN")
    url = postgres.new_url().replace("brakeline@", "guest@")
    (line,) = cluster.cli("migrate", code=2, database_url=url).stderr.splitlines()
    assert "may not create or change the ledger's tables (permission denied for schema public)" in line
    url = cluster.settings["database_url"].replace("brakeline@", "guest@")
    (line,) = cluster.cli("jobs", "list", code=3, database_url=url).stderr.splitlines()
    assert "permission denied for table" in line


@pytest.mark.parametrize(
    "impossible",
    [
        update(jobs).values(attempt=6),
        update(jobs).values(status="failed", ended_at=1),
        update(jobs).values(status="lost"),
        update(jobs).values(lease=None, lease_until=None),
        insert(receipts).values(job_id="x", attempt=1, phase="first", outcome="running", started_at=1),
    ],
    ids=["a sixth attempt", "no reason", "an unknown state", "running unleased", "two open receipts"],
)
def test_constraints_refuse_an_impossible_row(ledger, impossible):
    steps.submit("x")
    steps.claim("x")
    with pytest.raises(brakeline.BrakelineError, match="the ledger refused a change"), transaction() as tx:
        tx.execute(impossible)
