"""Pruning: of the ledger, of this machine's mirrors, and the weekly round that asks for both."""

import fcntl
import json
import shutil
import time
from collections import Counter
from collections.abc import Callable

from brakeline.ledger import commands, ids, retention, roster
from brakeline.ledger.creation import NewJob
from brakeline.ledger.database import reading, transaction
from brakeline.pipeline import submission
from brakeline.pipeline.bounds import DAY
from brakeline.pipeline.upkeep import phases
from brakeline.settings import settings


def _cutoff(days: int) -> float:
    with reading() as tx:
        return tx.now() - days * DAY


def ledger(days: int, dry_run: bool = False, between: Callable[[], None] = lambda: None) -> dict[str, int]:
    """Each batch commits, so a run that is cut short loses nothing and the next goes on from there."""
    cutoff, removed = _cutoff(days), Counter[str]()
    steps = (
        retention.prune_jobs(cutoff, dry_run),
        (Counter(cache_entries=count) for count in retention.prune_cache(cutoff, dry_run)),
        (Counter(alerts=count) for count in retention.prune_alerts(cutoff, dry_run)),
    )
    for batches in steps:
        started = time.monotonic()
        for batch in batches:
            removed += batch
            between()
            if settings().embedded and not dry_run:
                # SQLite's writers poll for its lock, and would seldom find it free between two batches.
                time.sleep(min(0.2, time.monotonic() - started))
            started = time.monotonic()
    return {name: removed[name] for name in ("jobs", "receipts", "cache_entries", "alerts", "kept")}


def mirrors(days: int, dry_run: bool = False) -> int:
    """A phase reads a mirror without its lock, so one that was opened within a day always stays."""
    cutoff, removed = time.time() - max(days, 1) * DAY, 0
    for lock in (settings().home / "mirrors").glob("*.lock"):
        whole, partial = lock.with_suffix(".git"), lock.with_suffix(".partial")
        with lock.open("a") as held:  # each use truncates this file, which dates it
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if lock.stat().st_mtime >= cutoff or not (whole.exists() or partial.exists()):
                continue
            removed += 1
            if not dry_run:
                shutil.rmtree(partial, ignore_errors=True)
                if whole.exists():
                    shutil.rmtree(whole.rename(partial))  # so that half a mirror never passes for one
    return removed


def weekly_round() -> list[str]:
    """Start one job for the ledger, and one on each machine. An installation with no old job needs none."""
    days = settings().retention_days
    if not retention.has_old_jobs(_cutoff(days)):
        return []
    with reading() as tx:
        machines = {each.machine for each in roster.alive(tx) if phases.mirrors.name in each.serves}
    wanted: list[tuple[str, str | None]] = [(phases.pruning.name, None)]
    wanted += [(phases.mirrors.name, each) for each in ([None] if settings().embedded else sorted(machines))]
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
            commands.submit(tx, job)
    return [job.id for job in new]
