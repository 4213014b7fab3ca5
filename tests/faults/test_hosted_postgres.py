"""PostgreSQL as it is hosted: behind TLS or PgBouncer, with a standby, frozen, restored and migrated."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psycopg2
import pytest

import brakeline
from brakeline.ledger import database
from tests.faults.checks import running, succeeds
from tests.support.link import Link
from tests.support.pipelines import let_go, runs
from tests.support.processes import free_port, is_listening
from tests.support.servers import PgBouncer, Postgres, certificates, program
from tests.support.waiting import PATIENCE, until


@pytest.fixture(autouse=True)
def pipelines(cluster):
    cluster.configure(imports="tests.support.pipelines")


@pytest.fixture
def own_postgres():
    with ExitStack() as stack:

        def start(**options):
            server = Postgres(**options)
            stack.callback(server.remove)
            return server

        yield start


def test_tls_with_verify_full(cluster, own_postgres):
    ca = certificates(cluster.folder)
    url = f"{own_postgres(tls=cluster.folder).new_url()}?sslmode=verify-full&sslrootcert={ca}"
    assert "does not match host name" in cluster.cli("migrate", code=3, database_url=url).stderr
    cluster.configure(database_url=url.replace("127.0.0.1", "localhost"))
    cluster.cli("migrate")
    cluster.start_worker()
    assert succeeds(brakeline.submit("three", {})) == ["ok"] * 3
    assert len(brakeline.submit("bulky").wait(PATIENCE).result) == 15 * 2**20


def test_behind_pgbouncer_each_phase_runs_once_and_nothing_reaches_the_pools_other_clients(cluster, postgres):
    bouncer = cluster.adopt(PgBouncer(postgres))
    url = postgres.new_url().replace(str(postgres.port), str(bouncer.port))
    cluster.configure(database_url=url)
    cluster.cli("migrate")
    workers = [cluster.start_worker() for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda n: brakeline.submit("three", {"n": f"100% '${n}'"}), range(60)))
    others = [brakeline.submit("limited", {}), brakeline.submit("fan", {"children": [{}] * 5})]
    assert all(succeeds(job) == ["ok"] * 3 and len(runs(job.id)) == 3 for job in jobs)
    assert [succeeds(job) for job in others] == [["ok"], ["ok", "ok"]]
    assert jobs[1].payload == {"n": "100% '$1'"}
    assert brakeline.submit("plain", {"fail": "kill"}).wait(PATIENCE).reason == "retries_exhausted"
    assert [worker.stop() for worker in workers] == [0, 0]

    left = """SELECT pg_backend_pid(), ARRAY(SELECT name FROM pg_prepared_statements UNION
        SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^(application|transaction)_')"""
    with ExitStack() as stack:  # four open transactions hold all four of the pool's sessions
        cursors = [stack.enter_context(closing(psycopg2.connect(url))).cursor() for _ in range(4)]
        sessions = dict(cursor.execute(left) or cursor.fetchone() for cursor in cursors)
    assert list(sessions.values()) == [[]] * 4


def test_a_url_with_several_hosts_follows_a_failover(cluster, own_postgres):
    primary = own_postgres()
    name = primary.new_url().rpartition("/")[2]
    standby = own_postgres(standby_of=primary)
    hosts = f"127.0.0.1:{standby.port},localhost:{primary.port}"
    cluster.configure(
        database_url=f"postgresql://brakeline@{hosts}/{name}?connect_timeout=2", database_timeout_seconds=3
    )
    cluster.cli("migrate")
    worker = cluster.start_worker()
    busy = [running("once", {"gate": "go"}) for _ in range(2)]
    queued = brakeline.submit("three", {})
    [(written,)] = primary.query("SELECT pg_current_wal_lsn()")
    until(lambda: standby.query(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0])
    primary.kill("SIGSTOP")  # worse than a crash: its host still answers
    try:
        let_go("go")
        standby.query("SELECT pg_promote()")
        assert all(succeeds(job) == ["ok"] and len(runs(job.id)) == 1 for job in busy)
        assert succeeds(queued) == ["ok"] * 3
        backwards = ",".join(reversed(hosts.split(",")))
        url = cluster.settings["database_url"].replace(hosts, backwards)
        assert cluster.json("submit", "plain", "--wait", database_url=url) == {}
    finally:
        primary.kill("SIGCONT")
    assert worker.status == "running"


def test_with_postgres_frozen_every_call_ends_and_says_whether_the_job_may_exist(cluster, postgres):
    cluster.configure(database_timeout_seconds=1, lease_seconds=3)
    cluster.configure(database_url=cluster.settings["database_url"] + "?connect_timeout=1")
    port = free_port()
    cluster.start("web", f"--port={port}")
    cluster.start_worker()
    until(lambda: is_listening(port))

    def readiness(_=None):
        return httpx.get(
            f"http://127.0.0.1:{port}/health/ready", timeout=PATIENCE, trust_env=False
        ).status_code

    assert readiness() == 200
    healthy = running("once", {"gate": "go"})
    brakeline.submit("once", {}).wait(PATIENCE)
    brakeline.submit("once", {})  # leaves a connection in hand, and the worker known to be there
    postgres.kill("SIGSTOP")
    try:
        with pytest.raises(
            brakeline.LedgerUnavailable, match=r"did not answer.*may have been stored"
        ) as unsure:
            brakeline.submit("once", {})
        with pytest.raises(brakeline.LedgerUnavailable, match=r"did not answer.*stored no job"):
            brakeline.submit("once", {}, job_id="never")
        let_go("go")
        with ThreadPoolExecutor(12) as pool:
            assert set(pool.map(readiness, range(12))) == {503}
        assert "did not answer" in cluster.cli("status", code=3).stderr
    finally:
        postgres.kill("SIGCONT")
    assert unsure.value.job_id in str(unsure.value)
    again = brakeline.submit("once", {}, job_id=unsure.value.job_id)
    assert (succeeds(again), succeeds(healthy), len(runs(again.id))) == (["ok"], ["ok"], 1)
    with pytest.raises(brakeline.NotFound):
        brakeline.get("never")
    until(lambda: readiness() == 200)


def test_a_claim_that_reaches_the_server_after_its_deadline_costs_no_attempt(cluster):
    link = Link(cluster, cluster.settings["database_url"])
    worker = cluster.start_worker(database_url=link.url, database_timeout_seconds=1, concurrency=1)
    succeeds(brakeline.submit("once", {}))
    link.cut()
    job = brakeline.submit("once", {})
    worker.wait_for_log("trying again for up to")
    link.mend()
    assert (succeeds(job), len(runs(job.id))) == (["ok"], 1)


def test_a_restored_ledger_runs_again_what_was_live_at_the_backup(cluster, postgres):
    cluster.configure(lease_seconds=3)
    worker = cluster.start_worker(concurrency=1)
    ended = brakeline.submit("plain", {}).wait(PATIENCE)
    was_running, was_queued = running("plain", {"gate": "go"}), brakeline.submit("plain", {})
    subprocess.run([program("pg_dump"), "-Fc", "-f", "backup", cluster.settings["database_url"]], check=True)
    let_go("go")
    later = brakeline.submit("plain", {}).wait(PATIENCE)
    assert worker.stop() == 0
    cluster.configure(database_url=postgres.new_url())
    subprocess.run([program("pg_restore"), "-d", cluster.settings["database_url"], "backup"], check=True)
    live = [
        job["id"]
        for state in ("running", "queued")
        for job in cluster.json("jobs", "list", f"--status={state}", "--json")
    ]
    assert live == [was_running.id, was_queued.id]
    cluster.start_worker()
    assert (succeeds(was_running), succeeds(was_queued)) == (["crashed", "ok"], ["ok"])
    assert [len(runs(job.id)) for job in (ended, was_running, was_queued)] == [1, 2, 2]
    with pytest.raises(brakeline.NotFound):
        later.refresh()


NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{}"

def upgrade():
    op.add_column("brakeline_jobs", sa.Column("colour", sa.Text, nullable=False, server_default="red"))
"""


def test_this_release_goes_on_working_through_the_next_ones_migration(cluster):
    following = cluster.folder / "next" / "brakeline"
    shutil.copytree(Path(brakeline.__file__).parent, following)
    (following / "ledger/migrations/versions/9000_next.py").write_text(
        NEXT_MIGRATION.format(database.migrate())
    )
    newer = {"env": {"PYTHONPATH": str(following.parent)}}
    old = cluster.start_worker()
    long = running("once", {"gate": "go"})
    with closing(psycopg2.connect(cluster.settings["database_url"])) as report:
        report.cursor().execute("SELECT count(*) FROM brakeline_jobs")  # an open transaction holds the table
        migration = cluster.start("migrate", **newer)
        waiting = "SELECT FROM pg_locks WHERE NOT granted AND relation = 'brakeline_jobs'::regclass"
        cursor = report.cursor()
        until(lambda: cursor.execute(waiting) or cursor.rowcount, "the migration to wait")
        assert succeeds(brakeline.submit("once", {})) == ["ok"]
    assert (migration.wait(), "revision 9000" in migration.logs()) == (0, True)
    assert "revision 9000" in cluster.cli("migrate").stdout
    assert cluster.json("submit", "three", "--wait") == ["first", "second", "third"]
    cluster.start_worker(**newer)
    cluster.start_worker()  # an old one may still be restarted
    old.send("SIGTERM")
    jobs = [brakeline.submit("three", {}) for _ in range(10)]
    let_go("go")
    assert (old.wait(), succeeds(long)) == (0, ["ok"])
    assert all(succeeds(job) == ["ok"] * 3 for job in jobs)
