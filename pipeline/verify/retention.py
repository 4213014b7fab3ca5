"""Keeps the jobs that an item's strikes count."""

from collections.abc import Sequence

import sqlalchemy as sa

from brakeline.pipeline.verify.ledger import strikes
from brakeline.pipeline.verify.tables import checks


def needed_jobs(job_ids: Sequence[str]) -> sa.Executable:
    return strikes.COUNTED_JOBS.where(checks.c.job_id.in_(job_ids))
