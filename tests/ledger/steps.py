"""Plays a worker's part against the ledger, one call a step."""

import secrets
from dataclasses import replace

from brakeline.core import verdicts
from brakeline.core.limits import Limits
from brakeline.core.policy import Policy
from brakeline.core.states import Outcome
from brakeline.ledger import claims, creation, queries

POLICY = Policy("p", "first", "p", max_retries=2, backoff=0, expires=60)
ERROR = verdicts.Failed(Outcome.ERROR, "boom")


def submit(job_id, fields=None, **policy):
    return creation.create_alone(creation.NewJob(job_id, replace(POLICY, **policy), "{}", **fields or {}))


def claim(job_id, version=None, seconds=60, limit=None, **limits):
    """The lease, or None."""
    job = queries.state(job_id)
    token = secrets.token_hex()
    request = claims.Request(
        job.id, version or job.version, job.pipeline, job.phase, "w", token, seconds, Limits(limit, **limits)
    )
    return verdicts.Lease(job.id, job.root_id, token) if claims.claim(request) else None


def outcomes(job_id):
    return [receipt.outcome for receipt in queries.receipts_of(job_id)]
