"""The report as SARIF 2.1.0. What was dropped or not reviewed is in the run's notifications."""

from brakeline.pipeline.repos.reports import sarif
from brakeline.pipeline.review.findings import Json
from brakeline.pipeline.review.formats import wording

_LEVELS = {"high": "error", "medium": "warning", "low": "note"}
_RULES = {
    "repeated-code": "The change adds a copy of other code",
    "one-copy-changed": "The change edits one copy of some code, and leaves another as it was",
}


def render(report: Json) -> str:
    bases = {report["repo"]: "%SRCROOT%"}
    rules = [
        {"id": rule, "shortDescription": sarif.message(_RULES.get(rule, f"A finding of {rule}"))}
        for rule in sorted({finding["rule"] for finding in report["findings"]})
    ]
    caveats = [f"Not reviewed: {each['path']}: {each['reason']}" for each in report["not_reviewed"]]
    caveats += [
        f"Dropped: {wording.place(each)} {each['title']}: {each['reason']}" for each in report["dropped"]
    ]
    results = [_result(report, finding, bases) for finding in report["findings"]]
    return sarif.document(rules, results, [*report["notes"], *caveats], bases, "review")


def _result(report: Json, finding: Json, bases: dict[str, str]) -> Json:
    place = {"repo": report["repo"], "path": finding["path"]}
    place |= dict.fromkeys(("start_line", "end_line"), finding["line"])
    sentences = [f"{finding['title'].rstrip('.')}.", *finding["body"].split()]
    return {
        "ruleId": finding["rule"],
        "level": _LEVELS[finding["severity"]],
        "message": sarif.message(" ".join(sentences)),
        "locations": [sarif.location(place, bases)],
        "partialFingerprints": {"brakelineFinding/v1": finding["id"]},
        "properties": {"source": finding["source"]},
    }
