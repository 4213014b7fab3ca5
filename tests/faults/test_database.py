"""PostgreSQL restarts, stays down, and counts its connections."""

import time

import pytest

import brakeline
from brakeline.ledger import database
from tests.faults.checks import running, succeeds
from tests.support.pipelines import let_go, runs
from tests.support.waiting import until


@pytest.mark.parametrize("worker_settings", [[{}, {}]])
@pytest.mark.parametrize("leases_down", [0, 2])
def test_an_outage_fails_no_healthy_job_and_submit_says_why(celery_setup, postgres, lease, leases_down):
    ends_during, outlasts = running("once", {"gate": "during"}), running("once", {"gate": "after"})
    postgres.teardown()
    back_at = time.monotonic() + leases_down * lease
    with pytest.raises(brakeline.LedgerUnavailable, match=r"cannot use the ledger at .*127\.0\.0\.1"):
        brakeline.submit("once", {})
    let_go("during")
    until(lambda: time.monotonic() > back_at)
    postgres.start().ready()
    assert succeeds(ends_during) == ["ok"]
    assert succeeds(brakeline.submit("once", {"sleep": 1.5 * lease})) == ["ok"]  # reaping has begun again
    let_go("after")
    assert succeeds(outlasts) == ["ok"]
    assert [len(runs(job.id)) for job in (ends_during, outlasts)] == [1, 1]


@pytest.mark.parametrize("worker_settings", [[{"concurrency": 4}]])
def test_a_worker_gives_back_the_connections_that_200_jobs_took(celery_setup, postgres, cluster):
    name = cluster.settings["database_url"].rpartition("/")[2]
    for job in [brakeline.submit("plain", {}) for _ in range(200)]:
        succeeds(job)
    database.disconnect()
    count = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{name}'"
    until(lambda: postgres.query(count) == [(5,)], "one connection a slot, and one for the sidecar")


def test_a_read_only_spell_as_in_a_failover_is_an_outage(celery_setup, postgres, cluster):
    name = cluster.settings["database_url"].rpartition("/")[2]
    job = running("once", {"gate": "go"})
    postgres.query(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    postgres.query(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    with pytest.raises(brakeline.LedgerUnavailable, match="read-only"):
        brakeline.submit("once", {})
    let_go("go")
    celery_setup.worker.container.wait_for_log("trying again for up to")
    postgres.query(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert succeeds(job) == ["ok"]
