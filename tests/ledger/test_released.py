"""A ledger that a release wrote opens whole, and its live jobs finish."""

import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg2

import brakeline
from brakeline import ledger
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE

DUMPS = Path(__file__).parent / "released"


def test_the_ledger_of_revision_0005(any_site, request):
    site = any_site
    if site.embedded:
        site.home.mkdir()
        with closing(sqlite3.connect(site.home / "ledger.db")) as connection:
            connection.executescript((DUMPS / "0005.sqlite.sql").read_text())
    else:
        site.configure(database_url=request.getfixturevalue("postgres").new_url())
        with closing(psycopg2.connect(site.settings["database_url"])) as connection, connection:
            connection.cursor().execute((DUMPS / "0005.postgres.sql").read_text())
        site.cli("migrate")
    names = ("succeeded", "failed", "running", "waiting", "queued")
    assert [brakeline.get(name).status for name in names] == list(names)
    assert [(repo.name, repo.frequency) for repo in brakeline.list_repos()] == [("shop", "weekly")]
    assert [item.key for item in brakeline.list_items()] == ["SHOP-1"]

    let_go("go")
    site.start_worker(imports="tests.support.pipelines", lease_seconds=2)
    brakeline.get("failed").retry()
    ledger.hurry("retrying")
    ended = {name: brakeline.get(name).wait(PATIENCE) for name in (*names, "retrying")}
    assert {job.status for job in ended.values()} == {"succeeded"}
    assert (runs("succeeded"), runs("running")) == ([], ["running-retry1", "third"])
    assert ended["waiting"].result["results"] == [{"n": 0}, {"gate": "go"}, {"gate": "go"}, {"n": 3}]
    assert runs(ended["waiting"].children[0].id) == []
    assert [each.outcome for each in ended["retrying"].receipts] == ["crashed", "ok"]
