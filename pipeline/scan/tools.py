"""Its MCP tools. Each docstring is what the calling model reads."""

from brakeline.api import remote
from brakeline.api.jobs import get
from brakeline.mcp_server.tools import Json
from brakeline.pipeline.repos.tools import LISTED, WAIT_SECONDS, Limit, Offset, Repo, Wait, finished
from brakeline.pipeline.scan.api import history, scans
from brakeline.pipeline.scan.formats import wording

INSTRUCTIONS = "It finds duplicated code. Start with list_repositories: only those can be named."


def _slice(entries: list[Json], offset: int, limit: int) -> tuple[list[Json], int | None]:
    return entries[offset : offset + limit], offset + limit if entries[offset + limit :] else None


def _places(group: Json, with_code: bool) -> list[Json]:
    members = group["members"][:LISTED]
    return [{name: value for name, value in each.items() if with_code or name != "code"} for each in members]


def scan_repositories(
    repos: list[Repo] | None = None,
    group: str | None = None,
    ref: str | None = None,
    wait: Wait = WAIT_SECONDS,
) -> Json:
    """Find duplicated code in one or several registered repositories, or a group of them.

    Several are scanned together, so copies between them are found. `ref` is a branch, tag or commit.
    Returns the totals and the groups of copies that are most worth merging.
    """
    job = remote.submit("scan", {"repos": repos or [], "group": group, "ref": ref})
    return get_scan_results(job.id, wait=wait)


def get_scan_results(
    job_id: str, offset: Offset = 0, limit: Limit = 10, with_code: bool = False, wait: Wait = WAIT_SECONDS
) -> Json:
    """Read a scan's totals and its groups of copies, best first. Waits if the scan has not ended."""
    if unfinished := finished(get(job_id), "scan", wait, "get_scan_results with this job_id"):
        return unfinished
    report = scans.scan_result(job_id)
    groups, next_offset = _slice(report["groups"], offset, limit)
    return {name: report[name] for name in ("job_id", "summary", "repos")} | {
        "status": "succeeded",
        "caveats": wording.caveats(report),
        "groups": [group | {"members": _places(group, with_code)} for group in groups],
        "next_offset": next_offset,
    }


def get_suggestions(job_id: str, offset: Offset = 0, limit: Limit = 10, wait: Wait = WAIT_SECONDS) -> Json:
    """Read what a scan suggests for each group: where shared code would go, the lines saved, and the risk."""
    if unfinished := finished(get(job_id), "scan", wait, "get_suggestions with this job_id"):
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


READING = (get_scan_results, get_suggestions, list_repositories, list_groups, get_cache_status)
ACTING = (scan_repositories,)
DESTRUCTIVE = (clear_cache,)
