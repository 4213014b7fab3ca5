"""Tells an outside watcher that the sweep has run. It raises the alarm when Brakeline no longer can."""

import logging

from brakeline.pipeline.verify.settings import verify_settings

log = logging.getLogger(__name__)

_SECONDS = 5


def ping() -> None:
    """One try, since the next round is the retry. The URL is a secret, so no line names it."""
    url = verify_settings().deadman_url
    if url is None:
        return
    if not url.startswith(("http://", "https://")):
        log.warning("BRAKELINE_DEADMAN_URL must start with http:// or https://")
        return
    import http.client
    import urllib.request  # httpx logs each URL that it asks for

    try:
        urllib.request.urlopen(url, timeout=_SECONDS).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        why = getattr(error, "reason", type(error).__name__)
        log.warning("BRAKELINE_DEADMAN_URL did not take its ping: %s", why)
