"""Frees jobs from a dead owner or a queue that nobody reads, and expires those that no worker serves."""

from collections.abc import Collection, Sequence

from brakeline import ledger
from brakeline.core import policy
from brakeline.ledger.backlog import Group
from brakeline.ledger.worker_registry import Worker
from brakeline.settings import settings


def rescue(group: Group, workers: Sequence[Worker], proven: Collection[str], paused: bool) -> None:
    """Only a `proven` worker stops the expiry's clock, or one that keeps crashing would stop it for ever."""
    if group.owner is not None and all(worker.id != group.owner for worker in workers):
        ledger.disown(group.owner)
        return
    serving = [worker for worker in workers if group.served_by([worker])]
    is_read = any(group.broker_queue in worker.broker_queues for worker in serving)
    if (paused or serving) and group.broker_queue and not (is_read or group.is_out_in_celery):
        ledger.unpublish_group(group)  # the pipeline has moved to another queue
        return
    unserved = not (paused or any(worker.id in proven for worker in serving))
    ledger.mark_unserved(group, unserved)
    expires = policy.load(group.policy).expires
    time_to_prove = 2 * settings().lease_seconds if serving else 0
    if unserved and group.unserved_for is not None and group.unserved_for >= expires + time_to_prove:
        ledger.expire(group, expires)
