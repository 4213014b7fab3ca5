"""Runs the server until a signal stops it."""

import gc
import logging
import signal

import uvicorn

from brakeline import logs
from brakeline.api import operations
from brakeline.core import registry
from brakeline.errors import LedgerUnavailable
from brakeline.settings import pin
from brakeline.web import app, listening

log = logging.getLogger(__name__)

_SHORT_TOKEN = 16
_LAST_REQUESTS_SECONDS = 30


def serve(host: str, port: int) -> None:
    """SIGTERM closes the listener and idle connections at once, and lets requests in progress finish."""
    logs.configure()
    chosen = pin()
    listener = listening.listen(host, port)
    registry.everything()  # an import that fails stops start-up
    try:
        operations.status()  # so does a schema that is out of date
    except LedgerUnavailable as outage:
        log.warning("starting without the ledger: %s", outage)
    if chosen.api_token is not None and len(chosen.api_token) < _SHORT_TOKEN:
        log.warning("BRAKELINE_API_TOKEN is short enough to guess; use %d characters or more", _SHORT_TOKEN)
    config = uvicorn.Config(
        app.build(),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.WARNING,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=min(chosen.shutdown_seconds, _LAST_REQUESTS_SECONDS),
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has stopped, which would otherwise make the exit a failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()  # or a full collection, in the middle of some request, would visit all that was imported
    log.info("the dashboard is at %s", listening.url_of(host, port))
    server.run([listener])
