"""The ends of waits, and what reruns and pruning do with signals, one step at a time."""

import pytest

import brakeline
from brakeline import ledger as the_ledger
from brakeline.core import verdicts
from brakeline.core.limits import Limits, Rate
from brakeline.ledger import outbox, queries, retention, tables, worker_registry
from brakeline.ledger.database import reading
from tests.ledger import steps

pytestmark = pytest.mark.usefixtures("ledger")

WORKER = worker_registry.Worker("w", "w", "m", False, 1, {"p": ["first", "second"]}, [])


def test_a_phase_that_keeps_waiting_for_signals_ends():
    steps.submit("a", max_retries=0)
    for _ in range(3):
        the_ledger.settle(steps.claim("a"), verdicts.Deferred(0, 2, "waiting", signal="paid"))
        the_ledger.hurry("a")
    assert queries.state("a").error == "still waiting after 2 rounds: waiting"


def test_a_rerun_from_the_failed_phase_keeps_signals_and_results_and_pruning_removes_them():
    steps.submit("a", max_retries=0)
    brakeline.get("a").signal("paid", 120)
    the_ledger.settle(steps.claim("a"), verdicts.Finished('{"n":1}', "second", keep=True))
    the_ledger.settle(steps.claim("a"), steps.ERROR)
    again = brakeline.get("a").rerun(from_failed=True)
    assert (again.results, queries.signal_of(again.id, "paid").data) == ({"first": {"n": 1}}, "120")
    again.cancel()
    list(retention.prune_jobs(1e12, dry_run=False))
    with reading() as tx:
        assert (brakeline.get("a").results, tx.execute(tables.signals.select()).all()) == ({}, [])


def test_an_undo_starts_only_when_the_cancelled_run_has_let_go():
    steps.submit("a")
    the_ledger.settle(steps.claim("a"), verdicts.Finished("1", "second", keep=True, undo="first "))
    lease = steps.claim("a")
    (undo,) = brakeline.get("a").cancel().undos
    assert not steps.claim(undo.id)
    the_ledger.release(lease)
    assert steps.claim(undo.id)


def test_a_late_job_is_never_claimed_even_before_it_is_expired():
    steps.submit("a", {"start_within": -1})
    assert (steps.claim("a"), outbox.Outbox(WORKER, {"p": outbox.Route("p")}).take()) == (None, [])


def test_partitions_and_the_jobs_that_have_none_take_turns_under_a_limit():
    for n in range(3):
        for key in ("", "a", "b"):
            steps.submit(f"{key}{n}", {"partition": key})
    dispatcher, order = outbox.Outbox(WORKER, {"p": outbox.Route("p", Limits(1))}), []
    while taken := dispatcher.take():
        order += [each.job_id for each in taken]
        the_ledger.settle(steps.claim(order[-1]), verdicts.Finished("1", None))
    assert order == ["a0", "b0", "0", "a1", "b1", "1", "a2", "b2", "2"]


def test_partitions_that_are_held_keep_no_other_waiting():
    rate = Rate(1, 3600)
    for n in range(20):
        steps.submit(f"ran{n}", {"partition": f"a{n}"})
        steps.submit(f"held{n}", {"partition": f"a{n}"})
        assert steps.claim(f"ran{n}", partition_rate=rate)
    steps.submit("free", {"partition": "z"})
    dispatcher = outbox.Outbox(WORKER, {"p": outbox.Route("p", Limits(partition_rate=rate))})
    assert ([each.job_id for each in dispatcher.take()], steps.claim("held0", partition_rate=rate)) == (
        ["free"],
        None,
    )


def test_messages_that_no_worker_can_claim_keep_no_partition_waiting():
    for n in range(9):
        steps.submit(f"stranded{n}", {"partition": "a", "machine": "gone", "broker_queue": "q"})
    steps.submit("free", {"partition": "b"})
    assert [each.job_id for each in outbox.Outbox(WORKER, {"p": outbox.Route("p")}).take()] == ["free"]


def test_the_holder_keeps_a_lock_against_an_older_job_that_is_retried_or_commits_late():
    for job_id in ("older", "holder"):
        steps.submit(job_id, {"partition": "a"}, max_retries=0)
    the_ledger.settle(steps.claim("older", partition_limit=1), steps.ERROR)
    the_ledger.settle(steps.claim("holder", partition_limit=1), verdicts.Finished("1", "second"))
    the_ledger.retry("older")
    steps.submit("late", {"partition": "a", "parents_turn": 1.0})
    assert [bool(steps.claim(each, partition_limit=1)) for each in ("older", "late", "holder")] == [
        False,
        False,
        True,
    ]


def test_jobs_of_one_moment_keep_their_order(ledger):
    for job_id in "cab" if ledger.embedded else "abc":
        steps.submit(job_id, {"partition": "a", "parents_turn": 1.0})
    assert steps.claim("c" if ledger.embedded else "a", partition_limit=1)


def test_a_parent_is_undone_after_its_child_and_no_phase_twice():
    def finish_and(job_id, verdict):
        the_ledger.settle(steps.claim(job_id), verdicts.Finished("1", "second", keep=True, undo="first "))
        the_ledger.settle(steps.claim(job_id), verdict)
        return brakeline.get(job_id)

    steps.submit("a")
    refused = verdicts.Failed(steps.Outcome.REFUSED, "no")
    (child,) = finish_and("a", verdicts.FannedOut(steps.POLICY, [verdicts.Child("{}")], None)).children
    (childs,), (parents,) = finish_and(child.id, refused).undos, brakeline.get("a").undos
    assert not steps.claim(parents.id)
    the_ledger.settle(steps.claim(childs.id), refused)
    again = childs.rerun()
    the_ledger.settle(steps.claim(again.id), verdicts.Finished("1", None))
    for repeat in (childs.retry, childs.rerun, again.rerun):
        with pytest.raises(brakeline.InvalidInput, match="rerun"):
            repeat()
    assert steps.claim(parents.id)
