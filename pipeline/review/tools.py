"""Its MCP tools. Each docstring is what the calling model reads."""

from brakeline.api import remote
from brakeline.api.jobs import get
from brakeline.mcp_server.tools import Json
from brakeline.pipeline.repos.tools import LISTED, WAIT_SECONDS, Repo, Wait, finished
from brakeline.pipeline.review.api import reviews

INSTRUCTIONS = "It reviews commits."


def review_range(repo: Repo, base: str, head: str = "HEAD", wait: Wait = WAIT_SECONDS) -> Json:
    """Review the commits that `head` has and `base` lacks, in a registered repository. Posts nothing."""
    return get_review(remote.submit("review", {"repo": repo, "base": base, "head": head}).id, wait)


def get_review(job_id: str, wait: Wait = WAIT_SECONDS) -> Json:
    """Read a review's findings, and the first of what it dropped or left out. Waits if it has not ended."""
    if unfinished := finished(get(job_id), "review", wait, "get_review with this job_id"):
        return unfinished
    report = reviews.review_result(job_id)
    return (
        report
        | {"status": "succeeded"}
        | {name: report[name][:LISTED] for name in ("dropped", "not_reviewed")}
    )


READING = (get_review,)
ACTING = (review_range,)
