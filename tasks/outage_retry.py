"""Waits out a ledger outage, up to a bound."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from brakeline.errors import LedgerUnavailable, Locked
from brakeline.settings import settings

log = logging.getLogger(__name__)

Result = TypeVar("Result")

LEASES = 45  # fifteen minutes at the default lease


def retry_in_outage(action: Callable[[], Result], give_up: Callable[[], bool] = lambda: False) -> Result:
    """Tries come well within a lease, so a finished run is settled before any dispatcher may reap it."""
    lease = settings().lease_seconds
    started = time.monotonic()
    warned = False
    while True:
        try:
            return action()
        except LedgerUnavailable as error:
            if isinstance(error, Locked) or time.monotonic() - started > LEASES * lease or give_up():
                raise
            if not warned:
                log.warning("%s; trying again for up to %d s", error, LEASES * lease)
                warned = True
            time.sleep(min(1.0, lease / 5))
