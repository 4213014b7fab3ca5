"""The tools. Each docstring is what the calling model reads."""

from typing import Any

from brakeline.api import browsing
from brakeline.api.jobs import get

Json = dict[str, Any]

_TAIL_CHARACTERS = 2_000


def with_tails(receipt: Json) -> Json:
    return receipt | {
        name: receipt[name] and receipt[name][-_TAIL_CHARACTERS:] for name in ("log", "traceback")
    }


def explain_job(job_id: str) -> Json:
    """Say why a job stopped, or what it waits for, with its last receipts. Takes any attempt's id."""
    job = get(job_id)
    receipts, total = browsing.last_receipts(job, 10)
    failed = [child for child in browsing.telling_children(job, 5) if child.status == "failed"]
    return job.to_dict(detail=False) | {
        "why": browsing.why(job),
        "receipt_count": total,
        "receipts": [with_tails(vars(receipt)) for receipt in receipts],
        "child_counts": browsing.count_children(job),
        "failed_children": [{"id": child.id, "error": child.error} for child in failed],
    }


READING = (explain_job,)
