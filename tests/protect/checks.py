from contextlib import suppress

import brakeline
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until


def job(task_id):
    def stored():
        with suppress(brakeline.NotFound):
            return brakeline.get(task_id)

    return until(stored, f"{task_id} to be stored")


def story(task_id):
    """How its job ended, and each receipt's outcome."""
    ended = job(task_id).wait(PATIENCE)
    return [ended.reason or ended.status, *(receipt.outcome for receipt in ended.receipts)]


def outcome(result):
    """As Celery's own client sees it."""
    until(result.ready, f"the result of {result.id}")
    return result.result if result.successful() else type(result.result).__name__


def errbacks(key):
    return until(lambda: runs(f"{key}.errback"), f"the errback of {key}")
