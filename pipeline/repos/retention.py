"""Prunes this machine's mirrors."""

import fcntl
import shutil
import time

from brakeline import Context, Pipeline
from brakeline.maintenance.pipelines import QUEUE, Age
from brakeline.plugins import DAY
from brakeline.settings import settings


def _mirrors(days: int, dry_run: bool = False) -> int:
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


ON_DISK = {"mirrors": _mirrors}
LABELS = {"mirrors": "mirrors on this machine"}
DISK_PIPELINE = "upkeep.mirrors"


# Its machine may have left for good, and its mirrors with it.
@Pipeline(DISK_PIPELINE, queue=QUEUE, payload=Age, expires=DAY, alert=False).phase(timeout=3600)
def prune_mirrors(ctx: Context, data: dict[str, int]) -> dict[str, int]:
    return {"mirrors": _mirrors(data["days"])}
