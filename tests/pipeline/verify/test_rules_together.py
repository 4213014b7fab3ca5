"""Random mixes of items, outcomes, releases and commits, against a model of what the rules promise."""

import logging
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import brakeline
from brakeline.pipeline.verify.ledger import items
from tests.pipeline.verify.checks import FAILURES, done, end, give_ups, new_board, start

KEYS = st.sampled_from("abcd")
ENDINGS = st.sampled_from([*FAILURES, "cancelled", "ok"])
ACTIONS = st.one_of(
    st.tuples(st.just("done"), KEYS, st.sampled_from("12")),
    st.tuples(st.just("release"), KEYS),
    st.tuples(st.just("sweep"), st.booleans()),
    st.tuples(st.just("finish"), KEYS, ENDINGS),
    st.tuples(st.just("churn"), st.lists(ENDINGS, min_size=2, max_size=5)),
)


class Model:
    def __init__(self, per_round, at_once):
        self.board, self.per_round, self.at_once = new_board(), per_round, at_once
        self.commits, self.series, self.running = {}, Counter(), {}  # `commits` is in order of age
        self.failures, self.resting, self.verified = Counter(), set(), set()
        self.given_up = 0

    def life(self, key):
        return key, self.series[key]

    def done(self, key, commit):
        done(self.board, key, commit)
        if self.commits.get(key) != commit:
            self.commits.pop(key, None)
            self.commits[key] = commit
            self.series[key] += 1
            self.verified.discard(key)
            self.running.pop(key, None)

    def release(self, key):
        items.release(self.board, key)
        self.series[key] += key not in self.verified

    def sweep(self, cooled):
        free = [
            key
            for key in self.commits
            if key not in {*self.verified, *self.running}
            and self.failures[self.life(key)] < 3
            and (cooled or self.life(key) not in self.resting)
        ]
        started = start(replace(self.board, cooldown=0 if cooled else 10**6))
        assert list(started) == free[: min(self.per_round, self.at_once - len(self.running))]
        self.running |= {key: (job_id, self.life(key)) for key, job_id in started.items()}

    def finish(self, key, how):
        if key in self.running:
            job_id, life = self.running.pop(key)
            end(job_id, how)
            if how == "ok":
                self.verified.add(key)
            else:
                self.resting.add(life)
                self.failures[life] += how != "cancelled"
                # A third failure that lands after its item's release gives up on nothing.
                self.given_up += self.failures[life] == 3 and life == self.life(key)

    def churn(self, hows):
        for how in hows:
            self.sweep(cooled=True)
            self.finish(next(iter(self.running), None), how)


@settings(max_examples=20, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    per_round=st.integers(1, 3),
    at_once=st.integers(1, 3),
    first=st.lists(KEYS, min_size=2, unique=True),
    actions=st.lists(ACTIONS, min_size=4, max_size=14),
    lastly=st.fixed_dictionaries(dict.fromkeys("abcd", st.sampled_from([*FAILURES, "ok"]))),
)
def test_no_item_fails_a_fourth_check_and_none_starves(
    any_module_site, caplog, per_round, at_once, first, actions, lastly
):
    caplog.set_level(logging.INFO)
    caplog.clear()
    model = Model(per_round, at_once)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAKELINE_SWEEP_CHECKS_PER_ROUND", str(per_round))
        patch.setenv("BRAKELINE_SWEEP_MAX_RUNNING", str(at_once))
        for name, *arguments in [*(("done", key, "1") for key in first), *actions]:
            getattr(model, name)(*arguments)
        for _ in range(3 * len(model.commits) + 2):  # left alone, this many rounds settle every item
            model.sweep(cooled=True)
            if not model.running:
                break
            for key in list(model.running):
                model.finish(key, lastly[key])

    for item in brakeline.list_items(board=model.board):
        assert item.state == "verified" or (item.hold, item.strikes) == ("gave_up", 3)
        assert (item.state == "verified") == (item.key in model.verified)
        failed = Counter(check.series for check in item.checks if check.is_strike)
        assert max(failed.values(), default=0) <= 3
    assert model.given_up == len(give_ups(caplog))
