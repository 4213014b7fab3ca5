"""Sentry and OpenTelemetry. Neither is imported, or told anything, unless the application has set it up."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def harmless() -> Iterator[None]:
    """An error in reporting a job is not the job's."""
    try:
        yield
    except Exception as error:
        log.warning("a run or submit could not be traced or reported: %s: %s", type(error).__name__, error)
