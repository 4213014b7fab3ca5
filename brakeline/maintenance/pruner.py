"""Prunes the ledger, and starts the weekly jobs that do so."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from brakeline import ledger, submission
from brakeline.core import ids
from brakeline.core.bounds import DAY
from brakeline.ledger import NewJob, facts, retention, worker_registry
from brakeline.ledger.database import reading, transaction
from brakeline.plugins import installed
from brakeline.settings import loaded_plugins, settings


def _cutoff(days: float) -> float:
    with reading() as tx:
        return tx.now() - days * DAY


def prune(days: int, dry_run: bool = False, between: Callable[[], None] = lambda: None) -> dict[str, int]:
    """Each batch commits, so a run that is cut short loses nothing and the next goes on from there."""
    cutoff, removed = _cutoff(days), Counter[str]()
    tasks_cutoff = max(cutoff, _cutoff(settings().task_retention_hours / 24))
    own = {
        "successful_tasks": lambda _, dry: retention.prune_successful_tasks(tasks_cutoff, dry),
        "alerts": retention.prune_alerts,
    }
    kinds = own | installed().merged("retention", "IN_LEDGER")
    others = (_named(name, kind(cutoff, dry_run)) for name, kind in kinds.items())
    for batches in (*others, retention.prune_jobs(cutoff, dry_run)):
        started = time.monotonic()
        for batch in batches:
            removed += batch
            between()
            if settings().embedded and not dry_run:
                # SQLite's writers poll for its lock, and would seldom find it free between two batches.
                time.sleep(min(0.2, time.monotonic() - started))
            started = time.monotonic()
    return {name: removed[name] for name in ("jobs", "receipts", *kinds, "kept")}


def _named(name: str, batches: Iterable[int]) -> Iterator[Counter[str]]:
    return (Counter({name: count}) for count in batches)


def successful_tasks_round() -> None:
    for _ in retention.prune_successful_tasks(_cutoff(settings().task_retention_hours / 24), dry_run=False):
        time.sleep(0.02)  # for SQLite's other writers


def weekly_round() -> list[str]:
    """Start one job for the ledger, and the plugins' on each machine. A new installation needs none."""
    days = settings().retention_days
    with transaction() as tx:
        is_first, workers = facts.read(tx, facts.PRUNE_ROUND) is None, worker_registry.alive(tx)
        facts.note(tx, facts.PRUNE_ROUND)
    if is_first and not retention.has_old_jobs(_cutoff(days)):
        return []
    wanted: list[tuple[str, str | None]] = [("upkeep.prune", None)]
    for name in loaded_plugins().hooks("retention", "DISK_PIPELINE"):
        machines = sorted({each.machine for each in workers if name in each.serves})
        wanted += [
            (name, each)
            for each in ([None] if settings().embedded and (machines or not workers) else machines)
        ]
    payload = json.dumps({"days": days})
    # The key keeps a paused pipeline from gathering one job a week.
    new = [
        NewJob(
            ids.fresh(name),
            submission.policy_of(name),
            payload,
            supersede_key=machine or "all",
            machine=machine,
        )
        for name, machine in wanted
    ]
    with transaction() as tx:
        for job in new:
            ledger.submit_in(tx, job)
    return [job.id for job in new]
