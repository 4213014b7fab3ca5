"""One round of the sweep, as one transaction, and the heartbeat that it leaves."""

import json
import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import sqlalchemy as sa

from brakeline.core import ids
from brakeline.core.policy import Policy
from brakeline.core.states import Status
from brakeline.ledger import NewJob, create_derived, rows, worker_registry
from brakeline.ledger.database import NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.tables import jobs
from brakeline.pipeline.verify.ledger import strikes
from brakeline.pipeline.verify.ledger.strikes import WAITING, Board, Hold
from brakeline.pipeline.verify.settings import verify_settings
from brakeline.pipeline.verify.tables import checks, items, sweeps
from brakeline.settings import settings

log = logging.getLogger(__name__)

_AT_MOST = 1_000  # checks or late announcements in a round, which must stay short


class Condition(StrEnum):
    """What a round found."""

    STARTED = "started"
    IDLE = "idle"
    HELD = "held"
    FULL = "full"
    UNSERVED = "unserved"
    PAUSED = "paused"

    @property
    def text(self) -> str:
        return _TEXTS[self]


_TEXTS = {
    Condition.STARTED: "checks were started",
    Condition.IDLE: "no item is waiting",
    Condition.HELD: "every waiting item is held",
    Condition.FULL: "as many checks are running as BRAKELINE_SWEEP_MAX_RUNNING allows",
    Condition.UNSERVED: "no live worker serves the verify pipeline",
    Condition.PAUSED: "it is paused until `brakeline resume verify`",
}


@dataclass(frozen=True)
class Started:
    condition: Condition
    counts: dict[str, int]  # the waiting items as the round found them: `ready`, and each hold
    checks: dict[str, str]  # each new job's id, and its item's key


@dataclass(frozen=True)
class Heartbeat:
    last_at: float | None
    overdue: bool
    condition: Condition | None
    counts: dict[str, int] | None


def run(board: Board, policy: Policy, attended: bool = False) -> Started:
    """Start checks for the oldest items that nothing holds. An `attended` round's caller can run them."""
    chosen = verify_settings()
    with transaction() as tx:
        # Under the lock, a round sees the checks that an overlapping one started.
        strikes.lock_board(tx, board.name)
        live = strikes.LIVE_CHECKS.join(items, items.c.id == checks.c.item_id).where(
            items.c.board == board.name
        )
        room = chosen.sweep_max_running - len(tx.execute(live).all())
        found = strikes.standings(board, WAITING)
        walk = sa.select(found.c.id, found.c.hold, found.c.announced_at).order_by(found.c.done_at, found.c.id)
        waiting = tx.execute(walk).all()
        # A check's follow-up announces the last strike. This is for one that was lost or is late.
        if late := [item for item, hold, announced in waiting if hold == Hold.GAVE_UP and announced is None]:
            strikes.announce_due(tx, board.name, items.c.id.in_(late[:_AT_MOST]))
        ready = [item for item, hold, _ in waiting if hold is None]
        machines = _serving_machines(tx, policy) | ({settings().machine} if attended else set())
        obstacles = {
            Condition.PAUSED: policy.pipeline in worker_registry.paused(tx),
            Condition.IDLE: not waiting,
            Condition.HELD: not ready,
            Condition.UNSERVED: not machines,  # a check would only expire, and cost its item a strike
            Condition.FULL: room <= 0,
        }
        condition = next((each for each, stands in obstacles.items() if stands), Condition.STARTED)
        next_up = ready[: min(room, chosen.sweep_checks_per_round, _AT_MOST)]
        started = _start(tx, policy, next_up, machines) if condition == Condition.STARTED else {}
        holds = Counter(hold for _, hold, _ in waiting)
        counts = {"ready": len(ready)} | {hold.value: holds[hold] for hold in Hold}
        _beat(tx, board, condition, counts)
    return Started(condition, counts, started)


def _serving_machines(tx: Transaction, policy: Policy) -> set[str]:
    workers = worker_registry.alive(tx)
    return {each.machine for each in workers if each.can_run(policy.pipeline, policy.first_phase, None, None)}


def _start(
    tx: Transaction, policy: Policy, item_ids: Sequence[int], machines: Collection[str]
) -> dict[str, str]:
    """Nothing about an item is examined here. Whatever is wrong with it fails its job, which is counted."""
    query = sa.select(items).where(items.c.id.in_(item_ids)).order_by(items.c.done_at, items.c.id)
    chosen = {ids.fresh(policy.pipeline): item for item in tx.execute(query)}
    new_jobs, new_checks = [], []
    for position, (job_id, item) in enumerate(chosen.items()):
        payload = json.dumps({"item": item.key, "repo": item.repo, "commit": item.commit})
        # With no worker where a local repository was seen, any may try: it finds the path or refuses.
        machine = item.machine if item.machine in machines else None
        new_jobs.append(NewJob(job_id, policy, payload, machine=machine, position=position))
        new_checks.append(
            {"job_id": job_id, "item_id": item.id, "series": item.series, "commit": item.commit}
        )
        message = ("checking item %r at %s", item.key, item.commit[:12])
        tx.after_commit(partial(log.info, *message, extra={"job_id": job_id}))
    create_derived(tx, new_jobs)
    tx.execute(sa.insert(checks), new_checks)
    return {job_id: item.key for job_id, item in chosen.items()}


def _beat(tx: Transaction, board: Board, condition: Condition, counts: dict[str, int]) -> None:
    # The last condition is in the ledger, so neither a restart nor another worker repeats its line.
    before = tx.execute(sa.select(sweeps.c.condition).where(sweeps.c.board == board.name)).scalar()
    if condition not in (before, Condition.STARTED):
        level = logging.WARNING if condition == Condition.UNSERVED else logging.INFO
        tx.after_commit(partial(log.log, level, "the sweep starts no check: %s", condition.text))
    row = {
        "last_at": NOW,
        "every": verify_settings().sweep_seconds,
        "condition": condition.value,
        "counts": counts,
    }
    beat = upsert(tx, sweeps).values(board=board.name, **row)
    tx.execute(beat.on_conflict_do_update(index_elements=["board"], set_=row))


def heartbeat(board: Board) -> Heartbeat:
    """Overdue after two periods with no round. One that never ran is timed from its oldest item."""
    with reading() as tx:
        now = tx.now()
        if last := tx.execute(sa.select(sweeps).where(sweeps.c.board == board.name)).first():
            return Heartbeat(
                last.last_at, now > last.last_at + 2 * last.every, Condition(last.condition), last.counts
            )
        oldest = tx.execute(
            sa.select(sa.func.min(items.c.done_at)).where(items.c.board == board.name)
        ).scalar()
    return Heartbeat(
        None, oldest is not None and now > oldest + 2 * verify_settings().sweep_seconds, None, None
    )


def abandoned(board: Board) -> list[str]:
    """Checks, or their follow-ups, that no live worker will finish or reap. None while they are paused."""
    live = (
        sa.select(checks.c.job_id, jobs.c.status, jobs.c.pipeline, jobs.c.phase, jobs.c.owner, jobs.c.machine)
        .select_from(
            jobs.join(checks, checks.c.job_id == sa.func.coalesce(jobs.c.follows, jobs.c.id)).join(items)
        )
        .where(rows.LIVE, items.c.board == board.name)
    )
    with reading() as tx:
        found, workers, paused = tx.execute(live).all(), worker_registry.alive(tx), worker_registry.paused(tx)

    def is_abandoned(job: rows.JobRow) -> bool:
        if job.status == Status.RUNNING:
            return not workers
        return not any(each.can_run(job.pipeline, job.phase, job.owner, job.machine) for each in workers)

    reachable = (job for job in found if job.machine in (None, settings().machine))
    return [job.job_id for job in reachable if job.pipeline not in paused and is_abandoned(job)]


def obstacle(policy: Policy) -> Condition | None:
    """What would keep a round from starting any check now."""
    with reading() as tx:
        if policy.pipeline in worker_registry.paused(tx):
            return Condition.PAUSED
        if not _serving_machines(tx, policy):
            return Condition.UNSERVED
        is_full = len(tx.execute(strikes.LIVE_CHECKS).all()) >= verify_settings().sweep_max_running
    return Condition.FULL if is_full else None
