"""Claims, settles and leases, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import text, update

from brakeline.core import ids
from brakeline.core.limits import Limits
from brakeline.core.states import Outcome
from brakeline.core.verdicts import Child, Deferred, Failed, FannedOut, Finished
from brakeline.ledger import (
    commands,
    creation,
    elect,
    leases,
    outbox,
    queries,
    tables,
    ticks,
    worker_registry,
)
from brakeline.ledger.claims import Request
from brakeline.ledger.database import transaction
from brakeline.ledger.settling import settle, settle_and_claim
from brakeline.maintenance.reaper import Reaper
from tests.ledger.steps import ERROR, POLICY, claim, outcomes, submit

VERDICTS = [Finished("1", "second"), Finished("1", None, alone=True), Finished("1", None), ERROR]
VERDICTS += [Deferred(0, 5, "not yet"), FannedOut(POLICY, [Child("{}")], None)]


def at_once(action, arguments):
    with ThreadPoolExecutor(5) as pool:
        return list(pool.map(action, arguments))


def test_of_racing_claims_one_wins(ledger):
    submit("x")
    assert sum(map(bool, at_once(lambda _: claim("x", version=1), range(10)))) == 1
    assert outcomes("x") == ["running"]


def test_a_settle_that_claims_another_job_does_both_or_neither(cluster):
    def attempt(lease, version):
        following = Request("next", version, "p", "first", "w", "token", 60)
        return settle_and_claim(done, lease, Finished("7", None, alone=True), "its log", following, 1)

    done, _, lease = submit("done"), submit("next"), claim("done")
    assert attempt(replace(lease, token="lost"), 1) is None and attempt(lease, 2) is None
    assert (outcomes("done"), outcomes("next")) == (["running"], [])
    assert attempt(lease, 1).lease == "token"
    assert (outcomes("done"), outcomes("next")) == (["ok"], ["running"])
    ended = queries.state("done")
    assert (ended.status, ended.lease, queries.data_of("done")) == ("succeeded", None, "7")
    assert [queries.receipts_of(name)[0].log for name in ("done", "next")] == ["its log", None]


def test_a_limit_is_enforced_in_the_claim_without_a_race(ledger):
    names = [submit(f"job{n}").id for n in range(20)]
    held = [lease for lease in at_once(lambda name: claim(name, limit=3), names) if lease]
    assert len(held) == 3
    waiting = next(name for name in names if not outcomes(name))
    commands.cancel(held[0].job_id)
    assert claim(waiting, limit=3) is None  # the cancelled run's process has not stopped yet
    leases.release(held[0])
    assert claim(waiting, limit=3)


def test_a_run_that_lost_its_lease_cannot_write(ledger):
    submit("x")
    lost = claim("x", seconds=-1)
    Reaper(grace=0).reap()
    current = claim("x")
    assert [settle(lost, verdict) for verdict in VERDICTS] == [None] * len(VERDICTS)
    assert outcomes("x") == ["crashed", "running"]
    assert settle(current, Finished('"mine"', None, alone=True))
    assert settle(current, Finished('"again"', None, alone=True)) is None
    assert (queries.data_of("x"), outcomes("x")) == ('"mine"', ["crashed", "ok"])


def test_an_expired_lease_holds_until_it_is_reaped(ledger):
    submit("x")
    lease = claim("x", seconds=-1)
    leases.renew(lease, 60, log_tail="so far")
    Reaper(grace=0).reap()
    assert settle(lease, Finished("1", "second"))
    assert [(each.outcome, each.log) for each in queries.receipts_of("x")] == [("ok", "so far")]


def test_a_stale_message_fails_its_claim(ledger):
    submit("x")
    settle(claim("x"), ERROR)
    assert claim("x", version=1) is None
    assert outcomes("x") == ["error"]


def test_of_children_that_end_together_exactly_one_wakes_the_parent(ledger):
    submit("x")
    settle(claim("x"), FannedOut(POLICY, [Child("{}")] * 10, "second"))
    held = [claim(child.id) for child in queries.children_of("x")]
    at_once(lambda pair: settle(pair[1], Finished(str(pair[0]), None)), enumerate(held))
    parent = queries.state("x")
    assert (parent.status, parent.phase, parent.version) == ("queued", "second", 3)
    assert queries.data_of("x") == "[0,1,2,3,4,5,6,7,8,9]"


@pytest.mark.parametrize("swap", ["has lost them", "has them already"])
def test_prepared_statements_survive_a_pooler_that_was_not_recognised(cluster, swap):
    submit("a")
    with transaction() as tx:
        tx.execute(text("DEALLOCATE ALL")) if swap == "has lost them" else tx.connection.info[
            "prepared"
        ].clear()
    assert [submit(name).id for name in ("b", "100% '$1'")] == ["b", "100% '$1'"]


@pytest.mark.parametrize("offset", [None, 7200])
def test_two_beats_or_a_backlog_of_ticks_give_one_round_a_slot(ledger, offset):
    workers = iter([[f"{turn}{n}" for n in range(10)] for turn in "abc"])
    for name in (f"{turn}{n}" for turn in "abc" for n in range(10)):
        worker_registry.heartbeat(worker_registry.Worker(name, name, "m", False, 1, {}, []), 600)

    def rounds():
        return sum(at_once(lambda name: ticks.take_slot("entry", 86400, offset, name), next(workers)))

    assert rounds() == 1
    with transaction() as tx:  # three slots pass with no worker
        times = tables.ticks.c
        tx.execute(
            update(tables.ticks).values({each: each - 3 * 86400 for each in (times.last_at, times.next_at)})
        )
    assert (rounds(), rounds()) == (1, 0)


def test_nothing_under_a_follow_up_has_one_of_its_own(ledger):
    submit("x", on_end=POLICY)
    settle(claim("x"), Finished("1", None))
    settle(claim("x~end1"), FannedOut(replace(POLICY, on_end=POLICY), [Child("{}")], None))
    settle(claim("x~end1~1.0"), Finished("1", None))
    assert [job.status for job in queries.newest(None, None, children=True, limit=9)] == ["succeeded"] * 3


def test_under_a_limit_a_higher_priority_is_published_past_those_on_their_way(ledger):
    worker = worker_registry.Worker("w", "w", "m", False, 1, {"p": ["first"]}, [])
    limited = outbox.Outbox(worker, {"p": outbox.Route("p", Limits(1))})
    for name in ("low", "later"):
        submit(name)
    assert [[message.job_id for message in limited.take()] for _ in range(2)] == [["low"], []]
    creation.create_alone(creation.NewJob("high", POLICY, "{}", priority=5))
    assert [[message.job_id for message in limited.take()] for _ in range(2)] == [["high"], []]


def test_ten_shutdowns_cost_a_job_nothing_and_the_next_ones_cost_attempts(ledger):
    submit("x", backoff=60)
    attempts = []
    while lease := claim("x"):
        attempts.append(queries.state("x").attempt)
        settle(lease, Failed(Outcome.CRASHED, "cut short", by_shutdown=True))
    assert (attempts, queries.state("x").reason) == ([1] * 11 + [2, 3], "retries_exhausted")


def test_childrens_results_are_refused_as_they_pass_their_limit(ledger):
    submit("x")
    settle(claim("x"), FannedOut(POLICY, [Child("{}")] * 30, "second", partial=True))
    for child in queries.children_of("x"):
        if lease := claim(child.id):
            settle(lease, Finished(f'"{"x" * 15 * 2**20}"', None))
    assert (queries.state("x").reason, "64 MiB" in queries.state("x").error) == ("refused", True)
    assert [child.status for child in queries.children_of("x")] == ["succeeded"] * 5 + ["cancelled"] * 25


def test_a_generated_id_has_96_random_bits():
    numbers = [int(ids.fresh("p").removeprefix("p-"), 16) for _ in range(100)]
    assert all({number >> bit & 1 for number in numbers} == {0, 1} for bit in range(96))


def test_one_worker_is_elected_until_its_term_ends_or_a_fitter_one_stands(ledger):
    assert sum(at_once(lambda name: elect("duty", name, 1, 60), "abcd")) == 1
    assert [elect("duty", "fitter", 2, -1), elect("duty", "next", 0, 60), elect("duty", "last", 0, 60)] == [
        True,
        True,
        False,
    ]
