"""The scan in the metrics and the alerts."""

from typing import Any

from brakeline.pipeline.scan import new_copies
from brakeline.pipeline.scan.api import scans

ALERT_KINDS = {new_copies.ALERT: "scans of {} with new duplication"}


def gauges() -> list[tuple[Any, ...]]:
    cache = scans.cache_status()
    return [
        ("cache_entries", "Entries in the scan's cache.", cache["entries"]),
        ("cache_bytes", "Their size.", cache["bytes"]),
    ]
