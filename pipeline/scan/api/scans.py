"""Past scans' reports, and the cache that scans share."""

from typing import Any

from brakeline.api.jobs import get
from brakeline.pipeline.repos.reports.lookup import result_of
from brakeline.pipeline.scan.formats import render
from brakeline.pipeline.scan.ledger import fingerprints
from brakeline.pipeline.scan.settings import scan_settings


def scan_report(job_id: str, format: str = "text") -> str:
    """The report of a finished scan as text, json, html, markdown, sarif or codequality."""
    report = scan_result(job_id)
    return render(dated(report) if format == "html" else report, format)


def dated(report: dict[str, Any]) -> dict[str, Any]:
    """For the HTML page. The report itself holds no time, so that like scans give like reports."""
    return report | {"scanned_at": f"{get(report['job_id']).ended_at:%Y-%m-%d %H:%M} UTC"}


def scan_result(job_id: str) -> dict[str, Any]:
    return result_of("scan", job_id)


def cache_status() -> dict[str, int]:
    usage = fingerprints.usage()
    return {
        "entries": usage.entries,
        "bytes": usage.bytes,
        "limit_bytes": scan_settings().scan_cache_bytes,
    }


def clear_cache() -> int:
    """Delete every entry, and return how many there were. A running scan makes its own again."""
    return fingerprints.trim(0)
