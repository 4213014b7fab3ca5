"""Runs a periodic entry's round, once a slot."""

import pkgutil
from contextlib import suppress

from brakeline.errors import LedgerUnavailable
from brakeline.ledger import ticks
from brakeline.plugins import Entry


class RoundFailed(Exception):
    pass


def tick(entry: Entry, worker_id: str) -> str:
    if not ticks.take_slot(entry.name, entry.every, entry.at, worker_id):
        return "skipped: this slot has had its round"
    try:
        pkgutil.resolve_name(entry.run)()
    except Exception as error:
        with suppress(LedgerUnavailable):
            ticks.finish(entry.name, worker_id, succeeded=False)
        raise RoundFailed(f"the round of {entry.name} failed: {type(error).__name__}: {error}") from error
    ticks.finish(entry.name, worker_id, succeeded=True)
    return "ok"
