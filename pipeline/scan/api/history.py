"""Registered repositories as others may see them, with their groups and past scans."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from brakeline.api.jobs import moment, plain
from brakeline.errors import NotFound
from brakeline.ledger.rows import JobRow
from brakeline.pipeline.repos.api import Repo
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repository import NAME
from brakeline.pipeline.scan.ledger import scan_history
from brakeline.redaction import redact

SCANS_LISTED = 400


@dataclass(frozen=True)
class Scan:
    """One repository's figures in one scan."""

    job_id: str
    scanned_at: datetime
    commit: str | None
    files: int
    lines: int
    duplicated_lines: int
    percent: float
    scope: str
    """The same for scans of the same repositories, ref and options."""
    has_report: bool
    head: str | None
    """The commit that a work tree had checked out."""
    asked: str
    """What set it apart from the repository's own scan, such as `--ref v1`."""

    @staticmethod
    def _of(row: JobRow) -> "Scan":
        percent = round(100 * row.duplicated_lines / row.lines, 2) if row.lines else 0.0
        figures = (row.commit, row.files, row.lines, row.duplicated_lines, percent)
        return Scan(
            row.job_id,
            datetime.fromtimestamp(row.scanned_at, UTC),
            *figures,
            row.scope,
            row.has_report,
            row.head,
            row.asked or "",
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=plain)


def _shown(repo: Repo, last: Scan | None) -> dict[str, Any]:
    scanned_at = moment(repo.scanned_at)
    return asdict(repo) | {
        "location": redact(repo.location),
        "scanned_at": scanned_at and scanned_at.isoformat(),
        "last_scan": last and last.to_dict(),
    }


def repos() -> list[dict[str, Any]]:
    newest = {name: Scan._of(row) for name, row in scan_history.newest_of_each().items()}
    return [_shown(repo, newest.get(repo.name)) for repo in repositories.every()]


def repo(name: str) -> tuple[dict[str, Any], list[Scan]]:
    """The repository, and its scans from the newest."""
    if not NAME.fullmatch(name):
        raise NotFound(f"no repository is registered as {name!r:.100}")
    found = repositories.get(name)
    scans = [Scan._of(row) for row in scan_history.of_repo(name, SCANS_LISTED)]
    return _shown(found, scans[0] if scans else None), scans


def groups() -> list[dict[str, Any]]:
    members = defaultdict(list)
    for each in repositories.every():
        for group in each.groups:
            members[group].append(each.name)
    return [{"name": name, "repos": names} for name, names in sorted(members.items())]


def current() -> dict[str, Scan]:
    """The scan that stands for each repository: its last own one, or else its last."""
    found = scan_history.newest_of_each() | scan_history.newest_of_each(own=True)
    return {name: Scan._of(row) for name, row in found.items()}


def trend(scans: list[Scan]) -> list[Scan]:
    """Oldest first, up to the `current` one and only those like it: another would draw a false jump."""
    last = min(scans, key=lambda scan: bool(scan.asked), default=None)
    return [scan for scan in reversed(scans) if last and (scan.scope, scan.asked) == (last.scope, last.asked)]


def failures() -> dict[str, list[dict[str, Any]]]:
    """From the newest, the scans that failed each repository since its name has stood for its location."""
    found, since, names = defaultdict(list), repositories.located_since(), defaultdict(list)
    for each in repositories.every():
        names[each.name].append(each.name)
        names[each.location].append(each.name)
    for name, (job_id, at, error) in scan_history.unread().items():
        if at >= since.get(name, 0):
            found[name].append({"id": job_id, "at": moment(at), "error": error})
    for job in scan_history.failed(SCANS_LISTED):
        payload = json.loads(job.payload)
        given = payload.get("repos") if isinstance(payload, dict) else None  # a refused one may be anything
        for name in {
            name for place in (given if isinstance(given, list) else ()) for name in names[str(place)]
        }:
            if job.ended_at >= since.get(name, 0):
                found[name].append({"id": job.id, "at": moment(job.ended_at), "error": job.error or ""})
    return {name: sorted(theirs, key=itemgetter("at"), reverse=True) for name, theirs in found.items()}
