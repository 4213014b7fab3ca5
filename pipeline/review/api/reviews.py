"""Past reviews: their reports and diffs, and marking a finding wrong."""

from collections.abc import Container
from typing import Any

from brakeline.errors import NotFound
from brakeline.pipeline.repos.reports.lookup import job_of, result_of
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.formats import render
from brakeline.pipeline.review.ledger import reviews

__all__ = [
    "dismiss_finding",
    "restore_finding",
    "review_diff",
    "review_files",
    "review_report",
    "review_result",
]

Json = dict[str, Any]


def review_report(job_id: str, format: str = "text") -> str:
    """The report of a finished review as text, json, markdown or sarif."""
    return render(review_result(job_id), format)


def review_result(job_id: str) -> Json:
    return result_of("review", job_id)


def review_diff(job_id: str) -> str:
    """The unified diff that a review read, from the moment that it has read it and however it ended.

    A file that was left out has its heading and no hunks.
    """
    return "".join(file.unified() for file in Change.load(job_of("review", job_id).id).files)


def review_files(job_id: str, hunks_of: Container[str] | None = None) -> list[Json]:
    """The same diff, for showing with the findings in place.

    Each file has `path`, `old_path`, `status`, `left_out` (a reason, or None), `hunks` and `findings`.
    A hunk has a `header` and `lines`, each with `sign`, `old`, `new` (None on the side that lacks it) and
    `text`. A finding belongs under the line whose `new` is its `line`, if it is `in_diff`, and says whether
    it has been `dismissed` since. `length` counts a file's lines of diff.
    With `hunks_of`, only those paths get their hunks.
    """
    job = job_of("review", job_id)
    change = Change.load(job.id)
    dismissed = reviews.dismissed(change.repo_keys)
    findings: dict[str, list[Json]] = {}
    for finding in job.result["findings"] if job.result else ():
        findings.setdefault(finding["path"], []).append(finding | {"dismissed": finding["id"] in dismissed})
    return [
        {name: getattr(file, name) for name in ("path", "old_path", "status", "left_out")}
        | {
            "hunks": [
                {"header": header, "lines": [_line(*line) for line in lines]}
                for header, lines in (file.hunks if hunks_of is None or file.path in hunks_of else ())
            ]
        }
        | {"findings": findings.get(file.path, []), "length": file.patch.count("\n")}
        for file in change.files
    ]


def dismiss_finding(job_id: str, finding_id: str) -> None:
    """Mark one of a review's findings wrong. Later reviews of that repository list it as dropped."""
    reviews.dismiss(_repo_of(job_id, finding_id), finding_id)


def restore_finding(job_id: str, finding_id: str) -> None:
    """Undo `dismiss_finding`."""
    reviews.restore(_repo_of(job_id, finding_id), finding_id)


def _repo_of(job_id: str, finding_id: str) -> list[str]:
    result = review_result(job_id)
    if not finding_id or not any(each["id"] == finding_id for each in result["findings"] + result["dropped"]):
        raise NotFound(f"{result['job_id']} has no finding {finding_id!r}")
    return Change.load(result["job_id"]).repo_keys


def _line(sign: str, old: int, new: int, text: str) -> Json:
    return {
        "sign": sign,
        "old": None if sign == "+" else old,
        "new": None if sign == "-" else new,
        "text": text,
    }
