"""The nightly round: one scan for each registered repository that is due."""

from datetime import UTC, datetime

from brakeline.ledger import create
from brakeline.ledger.database import transaction
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.scan.settings import scan_settings
from brakeline.submission import prepare


def start_due_scans() -> list[str]:
    """Submit the scans and return their ids.

    Being due depends on the last scan that succeeded, not on the calendar, so a missed night is made up by
    the next round. The ids hold the date, so a second round on one day starts nothing twice.
    """
    today = f"{datetime.now(UTC):%Y%m%d}"
    started = []
    for repo in repositories.due(scan_settings().scan_nightly_max):
        job_id = f"scan-{repo.name}-{today}"
        key = repositories.NIGHTLY + repo.name
        job = prepare("scan", {"repos": [repo.name]}, job_id=job_id, supersede=key)
        with transaction() as tx:
            create(tx, job)  # which cancels nothing: the key is how `due` finds a repository's turns
        started.append(job_id)
    return started
