"""Has the messages that the broker lost published again."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from brakeline import ledger
from brakeline.ledger import backlog
from brakeline.ledger.worker_registry import Worker

log = logging.getLogger(__name__)


class Resender:
    """It sends only as many as a queue is short of, so re-sending cannot flood a stalled queue.

    A message that a worker has just taken is in neither place. So a job is sent again only when two
    surveys in a row miss it.
    """

    def __init__(self, depths: Callable[[str], Mapping[int, int]]) -> None:
        self._depths = depths
        self._suspects: set[tuple[str, int]] = set()

    def resend(self, groups: Sequence[backlog.Group], workers: Sequence[Worker]) -> None:
        read = {queue for worker in workers for queue in worker.broker_queues}
        expected: dict[str, Counter[int]] = {}
        for group in groups:
            if group.broker_queue is not None and group.broker_queue in read and not group.is_out_in_celery:
                expected.setdefault(group.broker_queue, Counter())[group.priority] += group.count
        missing: set[tuple[str, int]] = set()
        for queue, counts in expected.items():
            for priority, short in (counts - Counter(self._depths(queue))).items():
                missing |= backlog.longest_published(queue, priority, short)
        lost, self._suspects = missing & self._suspects, missing - self._suspects
        if count := ledger.unpublish(lost):
            log.warning("the broker lost %d message(s); sending them again", count)
