"""The three promises, under any order of events that the ledger can meet."""

import itertools
import json
import random
import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest
from sqlalchemy import delete, select, update

from brakeline.core import ids, verdicts
from brakeline.core.brakes import BREAKER
from brakeline.core.messages import broker_queue_for
from brakeline.core.states import Outcome
from brakeline.errors import InvalidInput
from brakeline.ledger import (
    backlog,
    claims,
    commands,
    creation,
    leases,
    outbox,
    retention,
    settling,
    worker_registry,
)
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.tables import PRUNED_VERSION, jobs, metadata, receipts
from brakeline.maintenance.reaper import Reaper
from tests.ledger.steps import ERROR, POLICY

WORKER = worker_registry.Worker("w", "w", "m", False, 1, {"p": ["first", "second"]}, [broker_queue_for("p")])
POLICIES = [POLICY, replace(POLICY, max_retries=99), replace(POLICY, max_retries=0, on_end=POLICY)]
VERDICTS = ["ok", "ok", "fan", "partial fan", "error", "error", "refuse", "wait"]
MAX_WAITS = 2
WEIGHTS = {"submit": 6, "deliver": 30, "settle": 30, "lose_a_message": 2, "resend": 4, "expire_a_lease": 3}
WEIGHTS |= {"by_hand": 8, "prune": 1}


class Walk:
    """Random events, each followed by a look at the whole ledger."""

    def __init__(self, seed, seen):
        self.random, self.seen = random.Random(seed), seen
        with transaction() as tx:
            for table in reversed(metadata.sorted_tables):
                tx.execute(delete(table))
        self.outbox = outbox.Outbox(WORKER, {"p": outbox.Route("p")})
        self.messages, self.runs, self.submitted = [], [], set()
        # Kept apart from the ledger: each job's runs, and each phase's recorded results.
        self.ran, self.recorded, self.attempts = Counter(), Counter(), {}

    def rows(self):
        with reading() as tx:
            return tx.execute(select(jobs).order_by(jobs.c.id)).all()

    def submit(self):
        name, suffixes, policy = map(self.random.choice, ("abcdefghij", range(3), POLICIES))
        created = creation.create_alone(
            creation.NewJob(ids.checked(name + "-retry1" * suffixes), policy, "{}")
        )
        assert (created is None) == (name in self.submitted), "a known id got a new budget"
        self.submitted.add(name)
        self.dispatch()

    def dispatch(self):
        self.messages += self.outbox.take()

    def deliver(self):
        if not self.messages:
            return
        message = self.random.choice(self.messages)
        if self.random.random() > 0.2:  # or it is delivered again
            self.messages.remove(message)
        token = secrets.token_hex()
        job = claims.claim(
            claims.Request(message.job_id, message.version, "p", message.phase, "w", token, 60)
        )
        self.seen["claimed" if job else "stale"] += 1
        if job:
            self.ran[job.id] += 1
            self.runs.append(job)

    def lose_a_message(self):
        if self.messages:
            self.messages.remove(self.random.choice(self.messages))

    def resend(self):
        backlog.unpublish(backlog.longest_published(broker_queue_for("p"), 0, 1000))
        self.dispatch()

    def settle(self, kind=None):
        if not self.runs:
            return
        job, kind = self.runs.pop(self.random.randrange(len(self.runs))), kind or self.random.choice(VERDICTS)
        lease = verdicts.Lease(job.id, job.root_id, job.lease)
        then = "second" if job.phase == "first" else None
        alone = job.parent_id is None and json.loads(job.policy)["on_end"] is None
        verdict = {"error": ERROR, "refuse": verdicts.Failed(Outcome.REFUSED, "no")}.get(kind)
        if kind == "wait":
            verdict = verdicts.Deferred(0, MAX_WAITS, "not yet")
        elif "fan" in kind and job.depth < 2:
            verdict = verdicts.FannedOut(
                POLICY, [verdicts.Child("{}")] * self.random.randrange(4), then, kind != "fan"
            )
        verdict = verdict or verdicts.Finished("1", then, broker_queue_for("p"), alone)
        for _ in range(self.random.choice([1, 2])):
            settled = settling.settle(lease, verdict)
            self.seen[kind if settled else "fenced"] += 1
            if settled and isinstance(verdict, verdicts.Finished | verdicts.FannedOut):
                self.recorded[job.id, job.phase] += 1
            self.messages += [settled.message] if settled and settled.message else []
        leases.release(lease)
        self.dispatch()

    def expire_a_lease(self):
        """Its run goes on, and may still try to settle."""
        token = self.random.choice(self.runs).lease if self.runs else ""
        with transaction() as tx:
            tx.execute(update(jobs).where(jobs.c.lease == token).values(lease_until=0))
        Reaper(grace=0).reap()

    def by_hand(self):
        command = self.random.choice([commands.cancel, commands.retry, commands.retry])
        with suppress(InvalidInput):
            command(self.random.choice([job.id for job in self.rows()] or ["nobody"]))
            self.seen[command.__name__] += 1

    def prune(self):
        with reading() as tx:
            cutoff = tx.now() + 60
        self.seen["pruned"] += sum(batch["jobs"] for batch in retention.prune_jobs(cutoff, dry_run=False))

    def no_job_is_lost_and_every_run_has_a_receipt(self):
        found = {job.id: job for job in self.rows()}
        with reading() as tx:
            written = tx.execute(select(receipts)).all()
        assert self.submitted <= set(found)
        assert set(self.recorded.values()) <= {1}, "a result was recorded twice"
        for job in found.values():
            assert self.attempts.get(job.id, 1) <= job.attempt <= BREAKER
            self.attempts[job.id] = job.attempt
            theirs = [receipt for receipt in written if receipt.job_id == job.id]
            if job.version != PRUNED_VERSION:
                assert sum(receipt.worker is not None for receipt in theirs) == self.ran[job.id]
                assert sum(receipt.finished_at is None for receipt in theirs) == (job.status == "running")
                assert theirs or job.ended_at is None
            if job.parent_id and job.ended_at is None:
                assert found[job.parent_id].status == "waiting"

    def run_down(self):
        """Every job ends: from here on each run is lost, waits or fails, and nobody steps in."""
        self.runs.clear()
        for kind in itertools.islice(
            itertools.cycle(["wait", "error", "wait"]), 4 * BREAKER * (MAX_WAITS + 1)
        ):
            with transaction() as tx:
                tx.execute(update(jobs).where(jobs.c.lease.is_not(None)).values(lease_until=0))
            Reaper(grace=0).reap()
            self.resend()
            if all(job.ended_at for job in self.rows()):
                return self.no_job_is_lost_and_every_run_has_a_receipt()
            while self.messages:
                self.deliver()
            while self.runs:
                self.settle(kind)
        return pytest.fail(f"these never end: {[job.id for job in self.rows() if not job.ended_at]}")


def test_every_job_ends_none_is_lost_and_every_run_leaves_a_receipt(ledger):
    seen = Counter()
    for seed in range(4):
        print("seed", seed)
        walk = Walk(seed, seen)
        for event in walk.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=200):
            getattr(walk, event)()
            walk.no_job_is_lost_and_every_run_has_a_receipt()
        walk.run_down()
    assert set(+seen) == {*VERDICTS, "claimed", "stale", "fenced", "cancel", "retry", "pruned"}
