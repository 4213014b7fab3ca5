"""The outage brake's rules, one step at a time."""

import secrets
from datetime import timedelta
from decimal import Decimal

import pytest

from brakeline import ledger as the_ledger
from brakeline.core import verdicts
from brakeline.core.failures import Outage, Retry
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
    request = claims.Request(
        job.id, job.version, job.pipeline, job.phase, "w", token, 60, has_outage_brake=True
    )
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


def test_a_probe_that_is_lost_with_its_worker_is_free_and_a_run_lost_outside_a_hold_is_not():
    def lose(job_id):
        steps.submit(job_id)
        steps.claim(job_id, seconds=-1)
        the_ledger.reap(*the_ledger.expired_leases())
        return queries.state(job_id).attempt, steps.outcomes(job_id)

    assert lose("before") == (2, ["crashed"])
    hold()
    assert lose("probe") == (1, ["crashed"])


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


def test_probes_go_on_though_the_message_for_one_is_stranded():
    hold()
    pass_time(201)
    with reading() as tx:
        assert outages.allowances(tx, "p") == {"first": 2}
    assert (bool(run("probe")), bool(run("second"))) == (True, False)


def test_a_probe_waits_for_as_long_as_its_error_asks():
    hold()
    pass_time(101)
    run("probe", verdicts.Retried(Outcome.ERROR, "Busy", None, 5, 86_400, 0, asked=3600))
    job = queries.state("probe")
    assert (round(job.due_at - job.created_at, -2), job.retries) == (3600, 0)


def test_celerys_own_retries_and_declared_ones_spend_nothing_of_each_other():
    steps.submit("a")
    declared, own = (verdicts.Retried(Outcome.ERROR, "boom", None, 2, within) for within in (60, None))
    for verdict in (declared, own, own, declared):
        the_ledger.settle(steps.claim("a"), verdict)
    assert queries.state("a").status == "queued"
    the_ledger.settle(steps.claim("a"), own)
    assert queries.state("a").error == "stopped after 2 retries: boom"


@pytest.mark.parametrize("asked", [90, "90", Decimal(90), timedelta(seconds=90)])
def test_a_job_is_never_retried_before_its_error_asks(asked):
    error = OSError()
    error.retry_after = asked
    steps.submit("a")
    verdict = verdicts.Retried(Outcome.ERROR, "Busy", None, 5, 60, *Retry(OSError).delays(error, 0))
    the_ledger.settle(steps.claim("a"), verdict)
    assert "being asked to wait 90 s" in queries.state("a").error
