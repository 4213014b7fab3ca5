"""The report as SARIF 2.1.0: one result a group, with its other copies as related locations."""

from brakeline.pipeline.repos.reports.sarif import document, location, message
from brakeline.pipeline.repos.reports.wording import Json
from brakeline.pipeline.scan.formats import wording

_RULES = {
    "exact": "Code that is repeated, apart from layout and comments",
    "renamed": "Code that is repeated with other names or values",
    "near": "A function that is repeated with statements added, removed or changed",
}
_RELATED = 100


def render(report: Json) -> str:
    bases = {repo["name"]: f"REPO{number}" for number, repo in enumerate(report["repos"], 1)}
    if len(bases) == 1:
        bases = dict.fromkeys(bases, "%SRCROOT%")
    rules = [{"id": f"duplicate-{kind}", "shortDescription": {"text": text}} for kind, text in _RULES.items()]
    results = [_result(report, group, bases) for group in report["groups"]]
    return document(rules, results, wording.caveats(report), bases)


def _result(report: Json, group: Json, bases: dict[str, str]) -> Json:
    # The annotation belongs on the copy that a change brought.
    members = [wording.from_root(report, member) for member in group["members"]]
    first, *others = sorted(members, key=lambda member: not member.get("new"))
    sentences = [f"{wording.title(group)}, also at {wording.place(report, others[0])}."]
    sentences += [wording.advice(group, wording.prefix_of(report, first)), wording.risk(group)]
    sentences += [
        f"Differs in {each['kind']}: {each['first_text'] or 'nothing'} / {each['text'] or 'nothing'}."
        for each in group["differences"][:3]
    ]
    result = {
        "ruleId": f"duplicate-{group['kind']}",
        "level": "note" if wording.set_apart(report, group) else "warning",
        "message": message(" ".join(sentences)),
        "locations": [location(first, bases)],
        "relatedLocations": [
            {"id": number, **location(member, bases)} for number, member in enumerate(others[:_RELATED], 1)
        ],
        "partialFingerprints": {"brakelineGroup/v1": group["id"]},
        "properties": {name: group[name] for name in ("similarity", "tokens", "impact")},
    }
    if "new" in group:
        result["baselineState"] = "new" if group["new"] else "unchanged"
    return result
