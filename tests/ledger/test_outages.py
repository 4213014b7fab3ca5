"""The outage brake's rules, one step at a time."""

import secrets

import pytest

from brakeline import ledger as the_ledger
from brakeline.core import verdicts
from brakeline.core.failures import Outage
from brakeline.core.states import Outcome
from brakeline.errors import BrakelineError
from brakeline.ledger import claims, outages, queries, tables
from brakeline.ledger.database import reading, transaction
from tests.ledger import steps

pytestmark = pytest.mark.usefixtures("ledger")

OUTAGE = Outage(after=2, probe_every=100, give_up_after=1000)
OK = verdicts.Finished("null", None)


def claim(job_id):
    job, token = queries.state(job_id), secrets.token_hex()
    request = claims.Request(job.id, job.version, job.pipeline, job.phase, "w", token, 60, None, True)
    return claims.claim(request) and verdicts.Lease(job.id, job.root_id, token, OUTAGE)


def run(job_id, verdict=steps.ERROR, **policy):
    steps.submit(job_id, **policy)
    return (lease := claim(job_id)) and the_ledger.settle(lease, verdict, None)


def pass_time(seconds):
    table = tables.outages
    with transaction() as tx:
        tx.execute(
            table.update().values(since=table.c.since - seconds, probed_at=table.c.probed_at - seconds)
        )


def is_held():
    with reading() as tx:
        return bool(outages.held(tx))


def hold():
    run("a")
    run("b")
    assert is_held()


def test_only_different_jobs_in_a_row_engage_it():
    for job_id, verdict in [
        ("a", steps.ERROR),
        ("a", steps.ERROR),
        ("refused", verdicts.Failed(Outcome.REFUSED, "bad input")),
        ("fine", OK),
        ("b", steps.ERROR),
    ]:
        assert run(job_id, verdict)
        assert not is_held()
    run("c")
    assert (is_held(), run("d"), steps.outcomes("d")) == (True, None, [])


def test_one_probe_goes_at_a_time_and_is_free_unless_its_job_may_not_repeat():
    hold()
    pass_time(101)
    steps.submit("probe")
    lease = claim("probe")
    pass_time(101)
    assert not run("second")
    the_ledger.settle(lease, steps.ERROR, None)
    assert (queries.state("probe").status, queries.state("probe").attempt) == ("queued", 1)
    pass_time(101)
    run("once", max_retries=0)
    assert queries.state("once").status == "failed"


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_success_or_a_person_lifts_it_and_the_backlog_comes_back_gradually(by_hand):
    hold()
    pass_time(101)
    assert the_ledger.lift("p") == ["first"] if by_hand else run("probe", OK)
    started = [bool(run(f"next{n}", OK)) for n in range(50)]
    assert (is_held(), started[0], all(started)) == (False, True, False)
    pass_time(30)
    assert all(run(f"rest{n}", OK) for n in range(20))


def test_a_hold_is_given_up_so_that_every_job_ends():
    hold()
    pass_time(1001)
    for job_id in "aabb":
        run(job_id)
        pass_time(30)
    assert ([queries.state(each).reason for each in "ab"], is_held()) == (["retries_exhausted"] * 2, False)
    run("fine", OK)
    run("c")
    run("d")
    assert is_held()


def test_the_database_refuses_a_count_of_retries_past_the_bound():
    steps.submit("a")
    with pytest.raises(BrakelineError, match="retry_bound"), transaction() as tx:
        tx.execute(tables.jobs.update().values(retries=10_001))
