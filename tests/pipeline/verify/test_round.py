"""The round's rules, on both databases. Each test has a board of its own."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

import brakeline
from benchmarks.sweep_round import counting_queries
from brakeline.core import verdicts
from brakeline.ledger import database, settling, worker_registry
from brakeline.ledger.tables import receipts
from brakeline.pipeline.verify.api.items import count_items
from brakeline.pipeline.verify.ledger import items, rounds, strikes
from brakeline.pipeline.verify.sweep import one_round
from brakeline.pipeline.verify.tables import sweeps
from tests.pipeline.verify.checks import FAILURES, claim, done, end, give_ups, new_board, start, strike_out


@pytest.fixture
def board(any_module_site, caplog):
    caplog.set_level(logging.INFO)
    return new_board()


def standing(board, key):
    item = brakeline.get_item(key, board=board)
    return item.state, item.strikes, item.hold


def test_one_check_a_round_oldest_first_and_two_at_once(board):
    for key in "cab":
        done(board, key)
    first = start(board)
    assert [list(first), list(start(board))] == [["c"], ["a"]]
    assert one_round(board, attended=True).condition == "full"
    assert standing(board, "c") == ("done", 0, "running")
    end(first["c"], "ok")
    assert list(start(board)) == ["b"]


def test_both_numbers_are_settings(board, monkeypatch):
    monkeypatch.setenv("BRAKELINE_SWEEP_CHECKS_PER_ROUND", "3")
    monkeypatch.setenv("BRAKELINE_SWEEP_MAX_RUNNING", "4")
    for key in "abcde":
        done(board, key)
    assert [list(start(board)) for _ in range(3)] == [["a", "b", "c"], ["d"], []]


def test_overlapping_rounds_never_check_an_item_twice(board, monkeypatch):
    monkeypatch.setenv("BRAKELINE_SWEEP_MAX_RUNNING", "100")
    for key in "abcdefgh":
        done(board, key)
    with ThreadPoolExecutor(4) as pool:
        started = [key for found in pool.map(start, [board] * 16) for key in found]
    assert sorted(started) == list("abcdefgh")


@pytest.mark.parametrize("how", FAILURES)
def test_every_way_to_fail_is_one_strike_and_the_third_is_the_last(board, how):
    done(board, "a")
    for count in (1, 2, 3):
        end(start(board)["a"], how)
        assert standing(board, "a") == ("done", count, "gave_up" if count == 3 else None)
    assert start(board) == {}


def test_a_failure_holds_its_item_for_half_an_hour_and_nothing_behind_it(board):
    board = strikes.Board(board.name)
    done(board, "a")
    done(board, "b")
    end(start(board)["a"], "error")
    item = brakeline.get_item("a", board=board)
    assert (item.hold, item.reason) == ("cooldown", "it was error")
    rest = item.held_until - item.checks[0].receipts[-1].finished_at
    assert abs(rest - timedelta(minutes=30)) < timedelta(milliseconds=1)
    assert [list(start(board)), list(start(replace(board, cooldown=0)))] == [["b"], ["a"]]


def test_a_cancel_is_no_strike_but_starts_the_cooldown(board):
    done(board, "a")
    strike_out(board, "a", ["error", "cancelled", "cancelled", "error", "cancelled"])
    assert standing(board, "a") == ("done", 2, None)
    done(rested := new_board(cooldown=1800), "b")
    end(start(rested)["b"], "cancelled")
    assert standing(rested, "b") == ("done", 0, "cooldown")


def test_strikes_come_from_receipts_alone_and_a_check_gives_one_at_most(board):
    done(board, "a")
    job_id = start(board)["a"]
    settling.settle(claim(job_id), verdicts.Deferred(0, 5, "an outage"))
    assert standing(board, "a") == ("done", 0, "running")
    end(job_id, "error")
    with database.transaction() as tx:
        tx.execute(sa.update(receipts).where(receipts.c.job_id == job_id).values(outcome="crashed"))
    assert standing(board, "a") == ("done", 1, None)
    with database.transaction() as tx:
        tx.execute(sa.delete(receipts).where(receipts.c.job_id == job_id))
    assert standing(board, "a") == ("done", 0, None)


def test_giving_up_is_announced_once_with_each_cause_and_again_after_a_release(board, caplog):
    done(board, "a")
    strike_out(board, "a", ["refused", "cancelled", "timeout", "lost"])
    last = brakeline.get_item("a", board=board).checks[-1].job_id
    with ThreadPoolExecutor(4) as pool:
        for future in [pool.submit(*call) for call in [(items.after_check, last), (start, board)] * 4]:
            future.result()
    (said,) = give_ups(caplog)
    assert all(cause in said for cause in ("it was refused", "it was timeout", "the worker was lost"))
    assert "cancelled" not in said

    assert brakeline.release_items("a", board=board) == ["a"]
    assert standing(board, "a") == ("done", 0, None)
    strike_out(board, "a")
    start(board)
    assert len(give_ups(caplog)) == 2
    assert [check.series for check in brakeline.get_item("a", board=board).checks] == [1] * 4 + [2] * 3


@pytest.mark.parametrize("move_on", [lambda b: items.release(b, "a"), lambda b: done(b, "a", commit="b")])
def test_a_give_up_is_announced_even_if_the_item_moves_on_first(board, caplog, move_on):
    done(board, "a")
    strike_out(board, "a")
    move_on(board)
    assert len(give_ups(caplog)) == 1
    assert standing(board, "a") == ("done", 0, None)


def test_an_announcement_that_fails_is_not_marked_as_made(board, caplog, monkeypatch):
    done(board, "a")
    strike_out(board, "a")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(strikes, "announce_give_up", lambda *_: 1 / 0)
        start(board)
    start(board)
    assert len(give_ups(caplog)) == 1


def test_done_again_at_the_same_commit_changes_nothing(board):
    done(board, "a")
    strike_out(board, "a")
    done(board, "b")
    end(start(board)["b"], "ok")
    before = brakeline.list_items(board=board)
    done(board, "a")
    done(board, "b")
    assert brakeline.list_items(board=board) == before
    assert start(board) == {}


def test_only_a_pass_on_the_current_commit_verifies(board):
    done(board, "a")
    old = start(board)["a"]
    claim(old)
    done(board, "a", commit="b")
    assert not items.verify(old, "repo")
    assert (brakeline.get(old).reason, standing(board, "a")) == ("superseded", ("done", 0, None))
    strike_out(board, "a", ["error", "ok"])
    assert standing(board, "a") == ("verified", 0, None)
    assert (brakeline.release_items("a", board=board), start(board)) == ([], {})
    done(board, "a", commit="c")
    assert list(start(board)) == ["a"]


def test_a_release_of_a_repository_leaves_the_others_and_doubles_no_running_check(board):
    for key, repo in {"a": "one", "b": "two", "c": "one"}.items():
        done(board, key, repo=repo)
    strike_out(board, "a")
    strike_out(board, "b")
    start(board)
    assert brakeline.release_items(repo="one", board=board) == ["a", "c"]
    assert [item.hold for item in brakeline.list_items(board=board)] == [None, "gave_up", "running"]
    assert count_items(board=board) == {"ready": 1, "running": 1, "cooldown": 0, "gave_up": 1, "verified": 0}
    assert [item.key for item in brakeline.list_items(board=board, limit=1, offset=1)] == ["b"]
    assert [item.key for item in brakeline.list_items(board=board, hold="running", state="done")] == ["c"]


def test_retention_can_tell_which_jobs_are_counted(board):
    done(board, "a")
    strike_out(board, "a", ["error"])
    items.release(board, "a")
    strike_out(board, "a", ["error"])
    old, counted = (check.job_id for check in brakeline.get_item("a", board=board).checks)
    with database.reading() as tx:
        assert {old, counted} & set(tx.execute(strikes.COUNTED_JOBS).scalars()) == {counted}


def test_a_check_cannot_be_submitted_retried_or_rerun_by_hand(board):
    done(board, "a")
    end(job_id := start(board)["a"], "error")
    job = brakeline.get(job_id)
    for by_hand in (job.retry, job.rerun):
        with pytest.raises(brakeline.InvalidInput, match="forbids it"):
            by_hand()
    with pytest.raises(brakeline.InvalidInput, match="only the sweep"):
        brakeline.submit("verify", job.payload)


def test_a_standing_condition_is_logged_when_it_changes(board, caplog):
    def two_rounds():
        caplog.clear()
        conditions = {one_round(board).condition for _ in range(2)}
        return (*conditions, len(caplog.messages))

    assert two_rounds() == ("idle", 1)
    done(board, "a")
    assert two_rounds() == ("unserved", 1)
    brakeline.pause("verify")
    assert two_rounds() == ("paused", 1)
    assert start(board) == {}
    brakeline.resume("verify")
    assert list(start(board)) == ["a"]
    assert two_rounds() == ("held", 1)


def test_the_heartbeat_is_overdue_after_two_periods(board):
    assert rounds.heartbeat(board) == rounds.Heartbeat(None, False, None, None)
    start(board)
    for seconds, overdue in ((200, False), (200, True)):
        with database.transaction() as tx:
            tx.execute(sa.update(sweeps).values(last_at=sweeps.c.last_at - seconds))
        assert rounds.heartbeat(board).overdue == overdue


def test_a_local_repository_is_checked_where_it_was_seen_while_a_worker_is_there(board):
    worker_registry.heartbeat(
        worker_registry.Worker("w", "w", "there", False, 1, {"verify": ["plan"]}, []), 600
    )
    for machine in ("there", "gone"):
        items.mark_done(board, machine, "repo", "a" * 40, machine)
    job_ids = [*one_round(board).checks, *one_round(board).checks]
    worker_registry.retire("w")
    assert [brakeline.get(job_id)._row.machine for job_id in job_ids] == ["there", None]


def test_a_round_takes_as_many_queries_however_many_items_are_held(board):
    board, counts = replace(board, cooldown=1800), []
    for number in range(8):
        done(board, f"item-{number}")
        with counting_queries() as queries:
            (job_id,) = start(board).values()
        counts.append(len(queries))
        end(job_id, "error")
    assert len(set(counts)) == 1
