"""Raises an alert for high-impact duplication that the scan before it lacked."""

import hashlib
import json
from collections.abc import Collection

from brakeline.ledger import alerts
from brakeline.ledger.alerts import Alert
from brakeline.ledger.database import transaction
from brakeline.pipeline.repos.reports.wording import Json, counted
from brakeline.pipeline.scan.formats import wording
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.ledger import scan_history
from brakeline.pipeline.scan.settings import scan_settings

ALERT = "duplication"
_LISTED = 5


def _hashed(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _marks(group: Json) -> set[str]:
    """A group is known by its code or by its places, so neither moving a copy nor editing one is news."""
    places = sorted([each["repo"], each["path"], each["function"] or ""] for each in group["members"])
    return {group["id"], _hashed(places)}


def _read(report: Json) -> list[str]:
    return sorted(repo["name"] for repo in report["repos"] if repo["error"] is None)


def scope_of(payload: Json, report: Json, *excludes: str) -> str:
    """Only what changes the totals starts another trend."""
    options = report["options"] | {"baseline": None}
    if options.get("tests") != "skip":
        options.pop("tests", None)
    return _hashed([_read(report), payload["ref"], payload["exclude"], options, *excludes])


def note(job_id: str, payload: Json, report: Json, registered: Collection[str]) -> None:
    """`registered` names the registered repositories that were read. Running twice changes nothing."""
    if not registered or payload["ref"] is not None:  # a branch's copies are its review's to report
        return
    read, scope = _read(report), scope_of(payload, report)
    notable = [group for group in report["groups"] if group["impact"] >= scan_settings().alert_impact]
    with transaction() as tx:
        # After an upgrade that reads more languages, their old copies are not news: that scan only seeds.
        languages = _hashed(sorted(BY_NAME))
        known = scan_history.swap_marks(tx, scope, {languages}.union(*map(_marks, notable))) or set()
        leading = [group for group in notable if not wording.set_apart(report, group)]
        if languages in known and (new := [group for group in leading if not _marks(group) & known]):
            alerts.record(tx, [_alert(job_id, f"{', '.join(read):.200}", report, new)])


def _alert(job_id: str, repos: str, report: Json, new: list[Json]) -> Alert:
    lines = [
        f"{wording.title(group)}: {', '.join(wording.place(report, each) for each in group['members'][:3])}"
        for group in new[:_LISTED]
    ]
    title = f"New duplication in {repos}: {counted(len(new), 'high-impact group')}"
    return Alert(ALERT, repos, title, "\n".join(lines), alerts.job_page(job_id))
