"""The tools. Each docstring is what the calling model reads."""

from typing import Annotated, Any

from pydantic import Field

from brakeline.api import browsing, history, items, remote, reviews, scans
from brakeline.api.jobs import Job, get
from brakeline.errors import InvalidInput
from brakeline.mcp_server import attendants
from brakeline.pipeline.scan.formats import wording

Json = dict[str, Any]

# Most clients give up on a call after a minute.
Wait = Annotated[int, Field(ge=0, le=600, description="Seconds to wait for the job to end.")]
Offset = Annotated[int, Field(ge=0)]
Limit = Annotated[int, Field(ge=1, le=100)]
Repo = Annotated[
    str, Field(description="A registered name, as list_repositories gives it. Not a path or URL.")
]

_WAIT_SECONDS = 45
_LISTED = 20
_TAIL_CHARACTERS = 2_000


def _finished(job: Job, pipeline: str, seconds: int, ask_again: str) -> Json | None:
    """None once there is a result to read. Otherwise, what to tell the caller."""
    if job.pipeline != pipeline:
        raise InvalidInput(f"{job.id} is a job of the pipeline {job.pipeline!r}, not a {pipeline}")
    if job.ended_at is None:
        attendants.attend(job)
        try:
            job.wait(seconds)
        except TimeoutError:
            job.refresh()
    if job.ended_at is None:
        return {"job_id": job.id, "status": job.status, "why": browsing.why(job), "next": f"call {ask_again}"}
    if job.pruned:
        raise InvalidInput(f"{job.id} has no report: it was pruned")
    if job.status != "succeeded":
        raise InvalidInput(f"{job.id} {job.status}: {job.error}; explain_job tells more")
    return None


def _slice(entries: list[Json], offset: int, limit: int) -> tuple[list[Json], int | None]:
    return entries[offset : offset + limit], offset + limit if entries[offset + limit :] else None


def _places(group: Json, with_code: bool) -> list[Json]:
    members = group["members"][:_LISTED]
    return [{name: value for name, value in each.items() if with_code or name != "code"} for each in members]


def scan_repositories(
    repos: list[Repo] | None = None,
    group: str | None = None,
    ref: str | None = None,
    wait: Wait = _WAIT_SECONDS,
) -> Json:
    """Find duplicated code in one or several registered repositories, or a group of them.

    Several are scanned together, so copies between them are found. `ref` is a branch, tag or commit.
    Returns the totals and the groups of copies with the highest impact.
    """
    job = remote.submit("scan", {"repos": repos or [], "group": group, "ref": ref})
    return get_scan_results(job.id, wait=wait)


def get_scan_results(
    job_id: str, offset: Offset = 0, limit: Limit = 10, with_code: bool = False, wait: Wait = _WAIT_SECONDS
) -> Json:
    """Read a scan's totals and its groups of copies, by impact. Waits if the scan has not ended."""
    if unfinished := _finished(get(job_id), "scan", wait, "get_scan_results with this job_id"):
        return unfinished
    report = scans.scan_result(job_id)
    groups, next_offset = _slice(report["groups"], offset, limit)
    return {name: report[name] for name in ("job_id", "summary", "repos")} | {
        "status": "succeeded",
        "caveats": wording.caveats(report),
        "groups": [group | {"members": _places(group, with_code)} for group in groups],
        "next_offset": next_offset,
    }


def get_suggestions(job_id: str, offset: Offset = 0, limit: Limit = 10, wait: Wait = _WAIT_SECONDS) -> Json:
    """Read what a scan suggests for each group: where shared code would go, the lines saved, and the risk."""
    if unfinished := _finished(get(job_id), "scan", wait, "get_suggestions with this job_id"):
        return unfinished
    report = scans.scan_result(job_id)
    groups, next_offset = _slice(report["groups"], offset, limit)
    suggestions = [
        {
            "group": group["id"],
            "impact": group["impact"],
            **group["suggestion"],
            "members": _places(group, False),
        }
        for group in groups
    ]
    return {
        "job_id": report["job_id"],
        "status": "succeeded",
        "suggestions": suggestions,
        "next_offset": next_offset,
    }


def list_repositories() -> Json:
    """List the registered repositories, each with its last scan. Only `brakeline repo add` registers one."""
    return {"repos": history.repos()}


def list_groups() -> Json:
    """List the groups of registered repositories, with their members."""
    return {"groups": history.groups()}


def get_cache_status() -> Json:
    """Show how many files' fingerprints the scan's cache holds, its size and its limit."""
    return scans.cache_status()


def clear_cache() -> Json:
    """Delete every cached fingerprint. Nothing is lost but time: the next scan parses every file again."""
    return {"deleted": scans.clear_cache()}


def review_range(repo: Repo, base: str, head: str = "HEAD", wait: Wait = _WAIT_SECONDS) -> Json:
    """Review the commits that `head` has and `base` lacks, in a registered repository. Posts nothing."""
    return get_review(remote.submit("review", {"repo": repo, "base": base, "head": head}).id, wait)


def get_review(job_id: str, wait: Wait = _WAIT_SECONDS) -> Json:
    """Read a review's findings, and the first of what it dropped or left out. Waits if it has not ended."""
    if unfinished := _finished(get(job_id), "review", wait, "get_review with this job_id"):
        return unfinished
    report = reviews.review_result(job_id)
    return (
        report
        | {"status": "succeeded"}
        | {name: report[name][:_LISTED] for name in ("dropped", "not_reviewed")}
    )


def mark_item_done(key: str, repo: Repo, ref: str | None = None) -> Json:
    """Put finished work on the board, at `ref` or the head of the default branch.

    The sweep then runs the repository's checks on that commit, and gives up after three failures.
    Marking the same commit again changes nothing: to be checked again, fix the cause and commit.
    """
    return items.mark_done(key, repo, ref).to_dict(detail=False)


def _with_tails(receipt: Json) -> Json:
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
        "receipts": [_with_tails(vars(receipt)) for receipt in receipts],
        "child_counts": browsing.count_children(job),
        "failed_children": [{"id": child.id, "error": child.error} for child in failed],
    }


def explain_item(key: str) -> Json:
    """Say why an item is held or whether it is verified, with its last checks and the end of their logs."""
    item = items.get_item(key)
    checks = [check.to_dict() for check in item.checks[-3:]]
    return item.to_dict(detail=False) | {
        "why": browsing.why_item(item),
        "checks": [check | {"receipts": list(map(_with_tails, check["receipts"]))} for check in checks],
    }


READING = (
    get_scan_results,
    get_suggestions,
    list_repositories,
    list_groups,
    get_cache_status,
    get_review,
    explain_job,
    explain_item,
)
ACTING = (scan_repositories, review_range, mark_item_done, clear_cache)
