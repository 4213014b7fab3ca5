"""The nightly scans, at 02:00 UTC."""

from brakeline.plugins import DAY, HOUR, Entry


def entries() -> list[Entry]:
    return [Entry("nightly_scans", "brakeline.pipeline.scan.nightly:start_due_scans", every=DAY, at=2 * HOUR)]
