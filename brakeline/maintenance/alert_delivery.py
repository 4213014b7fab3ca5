"""Sends one message to one destination, through Apprise."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from brakeline import distribution
from brakeline.errors import BrakelineError, Refuse
from brakeline.redaction import MASK
from brakeline.settings import settings

_SECONDS = 60
# A comma also separates the recipients inside one URL.
_BETWEEN_URLS = re.compile(r"[\s,]+(?=[A-Za-z0-9]+://)")
_MENTION = re.compile(r"(?<!\w)@(?=\w)|(?<=<)(?=[!@#])")


class NotDelivered(BrakelineError):
    pass


def destinations() -> list[str]:
    return [url for url in _BETWEEN_URLS.split((settings().alert_urls or "").strip(", ")) if url]


def _without(url: str, text: str) -> str:
    """Each service keeps its token in another part of the URL, so every part is masked."""
    parts = re.findall(r"[^:/@?&=,#]{6,}", url.partition("://")[2])
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        text = text.replace(part, MASK)
    return text


def _unmentioning(text: str) -> str:
    """An error's text must not be able to summon a whole chat channel."""
    return _MENTION.sub("\\g<0>\u200b", text)


@contextmanager
def _unlogged() -> Iterator[None]:
    """These libraries' lines quote the URL, and would reach the receipt."""
    before = {logger: logger.propagate for logger in map(logging.getLogger, ("apprise", "urllib3"))}
    for logger in before:
        logger.propagate = False
    try:
        yield
    finally:
        for logger, propagate in before.items():
            logger.propagate = propagate


@_unlogged()
def send(destination: int, title: str, body: str) -> str:
    """Returns the service's name."""
    distribution.require("apprise", "apprise", "sending alerts, on each worker,")
    import apprise

    where = f"destination {destination} of BRAKELINE_ALERT_URLS"
    if destination > len(destinations()):
        raise Refuse(f"this worker has no {where}; give every worker the same list")
    url = destinations()[destination - 1]
    sender = apprise.Apprise()
    if not sender.add(url):
        raise Refuse(f"{where} is not a URL that Apprise can use")
    result = sender.notify(
        _unmentioning(body),
        _unmentioning(title),
        apprise.NotifyType.WARNING,
        body_format=apprise.NotifyFormat.TEXT,
        timeout=_SECONDS,
    )
    service = str(sender[0].service_name)
    if not result:
        said = " ".join(entry.message for entry in result.logs()) or result.status.name.lower()
        raise NotDelivered(f"{where} ({service}) did not take the alert: {_without(url, said)}")
    return service
