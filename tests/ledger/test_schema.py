import re

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import CheckConstraint, NullPool, create_engine, exc, insert, inspect, text, update

import brakeline
from brakeline.ledger import database, schema
from brakeline.ledger.database import transaction
from brakeline.ledger.tables import whole_schema
from brakeline.ledger.tables.engine import jobs, receipts
from tests.ledger import steps


def test_the_migrations_give_the_schema_and_every_name_is_brakelines(ledger):
    with transaction() as tx:
        context = MigrationContext.configure(tx.connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, whole_schema()) == []
        found = inspect(tx.connection)
        assert all(name.startswith("brakeline_") for name in found.get_table_names())
        for name, table in whole_schema().tables.items():  # which Alembic does not compare
            wanted = {each.name for each in table.constraints if isinstance(each, CheckConstraint)}
            assert {each["name"] for each in found.get_check_constraints(name)} == wanted


def test_a_new_embedded_ledger_is_what_the_migrations_would_give(site):
    def definitions(connection):
        rows = connection.execute(text("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL"))
        # A migration adds a column at the end, wherever the table's definition has it.
        return {name: sorted(re.split(r"[\s,]*[,\n][\s,]*", sql)) for name, sql in rows}

    with transaction() as tx, create_engine("sqlite://", poolclass=NullPool).begin() as migrated:
        schema.replay(migrated, "head")
        assert definitions(tx.connection) == definitions(migrated)


def test_a_newer_schema_is_refused(ledger):
    with transaction() as tx:
        tx.execute(text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"))
    for command in (["jobs", "list"], ["migrate"]):
        assert "newer than" in ledger.cli(*command, code=2).stderr


def test_a_shared_ledger_changes_only_when_it_is_told_to(cluster, postgres):
    cluster.configure(database_url=postgres.new_url())
    with pytest.raises(brakeline.InvalidInput, match="run `brakeline migrate`"):
        brakeline.list_jobs()
    assert [process.wait() for process in [cluster.start("migrate") for _ in range(2)]] == [0, 0]
    assert brakeline.list_jobs() == []


def test_an_embedded_ledger_upgrades_itself_and_keeps_its_jobs(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "_create", lambda connection: schema.replay(connection, schema.revisions()[0]))
        steps.submit("old")
    database.disconnect()
    assert site.json("jobs", "show", "old", "--json")["status"] == "queued"
    with transaction() as tx:
        assert tx.execute(text(f"SELECT * FROM {schema.VERSION_TABLE}")).scalar() == schema.revisions()[-1]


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
    with pytest.raises(exc.IntegrityError), transaction() as tx:
        tx.execute(impossible)
