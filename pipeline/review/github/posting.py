"""Post one review for a head, however often this runs.

GitHub is the only record of what was posted. The review and its comments appear in one request, whose body
opens with a mark, so a run that crashed after that request is recognised by the next.
"""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from brakeline import Context, Later
from brakeline.pipeline.repos.github.addresses import Pull
from brakeline.pipeline.repos.github.client import GitHub, Refused
from brakeline.pipeline.review import ownership
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.findings import Json
from brakeline.pipeline.review.formats import markdown, wording
from brakeline.pipeline.review.github import checks, opening, triggers
from brakeline.pipeline.review.ledger import pulls
from brakeline.pipeline.review.options import Labels

log = logging.getLogger(__name__)

_BODY_BYTES = 60_000  # GitHub takes 65,536 characters, and 65,535 bytes in a check run; the mark needs 2,700
_MARK = re.compile(r"<!-- brakeline job=(\w+) result=(\w+) findings=([\w,]*) -->")
_TRIAL = "<!-- brakeline trial -->"
_TRIALS = 16  # two writes each, of the 80 a minute that GitHub allows


class _Posted(NamedTuple):
    job: str
    result: str
    findings: list[str]
    head: str
    url: str


def publish(ctx: Context, change: Change, build: Callable[[set[str]], Json]) -> Json:
    """`build` makes the report, given the ids of the findings that were posted before."""
    pull, job = Pull.at(ctx.payload["pr"]), _digest(ctx.job_id)
    whole = build(set())
    ids = [each["id"] for each in whole["findings"] + whole["dropped"] if each["id"]]
    result = _digest([sorted(ids), whole["summary"]["complete"]])
    with GitHub(pull.slug, partial(ownership.confirm, ctx)) as github:
        login = github.login()
        earlier = own_reviews(github, pull, login)
        report = build({finding for each in earlier if each.job != job for finding in each.findings})
        url = next((each.url for each in earlier if each.job == job), None)
        skipped = stale = _why_stale(ctx, github, pull, change.head)
        if url is None and stale is None:
            same_head = [each.result for each in earlier if each.head == change.head]
            if result in same_head or (same_head and not report["findings"]):
                skipped = "this commit's review has been posted before"
            else:
                url = _post(github, pull, report, f"job={job} result={result}")
        if stale is None:
            _decorate(github, pull, login, report["summary"], change.config.labels)
        conclusion = "cancelled" if stale and not url else _conclusion(report)
        text = (
            markdown.summary(whole, whole["findings"], _BODY_BYTES)[0] if conclusion != "cancelled" else stale
        )
        checks.finish(
            github, change.head, ctx.job_id, conclusion, wording.headline(report), str(text), not stale
        )
    if stale and not url:
        pulls.unassign(*pull, ctx.job_id)
    return report | {"posted": {"url": url, "skipped": None if url else skipped}}


def own_reviews(github: GitHub, pull: Pull, login: str | None) -> list[_Posted]:
    """What this login has posted, since anybody can type a mark. Removes a trial that a crash left."""
    found = []
    for review in list(github.each(f"pulls/{pull.number}/reviews")):
        body = review["body"] or ""
        if not _is_own(review, login):
            continue
        if review["state"] == "PENDING":
            if body.startswith(_TRIAL):
                github.write("DELETE", f"pulls/{pull.number}/reviews/{review['id']}")
        elif mark := _MARK.match(body):
            found.append(
                _Posted(mark[1], mark[2], mark[3].split(","), review["commit_id"], review["html_url"])
            )
    return found


def _is_own(item: Json, login: str | None) -> bool:
    user = item["user"] or {}
    return bool(user.get("login") == login if login else user.get("type") == "Bot")


def _why_stale(ctx: Context, github: GitHub, pull: Pull, head: str) -> str | None:
    state = opening.state_of(github, pull)
    if state.state == "open" and state.head.sha == head:
        return None
    if ctx.payload["head"] and triggers.reconcile(pull, state) == triggers.LATE:
        raise Later(30, "GitHub's API is behind its own deliveries")
    ownership.confirm(ctx)
    return f"{pull} is closed" if state.state == "closed" else f"{pull} has moved on to {state.head.sha[:12]}"


def _post(github: GitHub, pull: Pull, report: Json, mark: str) -> str:
    path = f"pulls/{pull.number}/reviews"

    def send(inline: Sequence[Json]) -> str | None:
        others = [finding for finding in report["findings"] if finding not in inline]
        text, spelt_out = markdown.summary(report, others, _BODY_BYTES)
        ids = ",".join(finding["id"] for finding in (*inline, *spelt_out))
        body = f"<!-- brakeline {mark} findings={ids} -->\n\n{text}"
        # Always a comment: nothing that a review finds or fails to find can approve a change.
        review = {"commit_id": report["head"], "event": "COMMENT", "body": body}
        try:
            return str(github.write("POST", path, review | {"comments": _comments(inline)})["html_url"])
        except Refused as error:
            if error.status != 422 or not inline:
                raise
            log.warning("some comments go in the summary instead: %s", error)
            return None

    wanted = [finding for finding in report["findings"] if finding["in_diff"]]
    return send(wanted) or send(_accepted(github, path, report["head"], wanted)) or str(send([]))


def _accepted(github: GitHub, path: str, head: str, refused: list[Json]) -> list[Json]:
    """Those of the comments that GitHub takes.

    It refuses a whole review for one comment and does not say which, so halves are tried as pending reviews,
    which nobody else can see. What the trials do not reach goes in the summary.
    """
    accepted, untried = [], _halves(refused)
    for _ in range(_TRIALS):
        if not untried:
            break
        some = untried.pop(0)
        try:
            trial = github.write(
                "POST", path, {"commit_id": head, "body": _TRIAL, "comments": _comments(some)}
            )
        except Refused:
            untried += _halves(some)
        else:
            github.write("DELETE", f"{path}/{trial['id']}")
            accepted += some
    return [finding for finding in refused if finding in accepted]


def _halves(some: list[Json]) -> list[list[Json]]:
    return [some[: len(some) // 2], some[len(some) // 2 :]] if len(some) > 1 else []


def _comments(findings: Sequence[Json]) -> list[Json]:
    return [
        {"path": each["path"], "line": each["line"], "side": "RIGHT", "body": markdown.comment(each)}
        for each in findings
    ]


def _decorate(github: GitHub, pull: Pull, login: str | None, summary: Json, labels: Labels) -> None:
    """Each of these can be done twice. What an earlier head earned is taken back."""
    issue = f"issues/{pull.number}"
    with checks.optional("a reaction"):
        if summary["clean"]:
            github.write("POST", f"{issue}/reactions", {"content": "+1"})
        else:
            for reaction in list(github.each(f"{issue}/reactions", content="+1")):
                if _is_own(reaction, login):
                    github.write("DELETE", f"{issue}/reactions/{reaction['id']}")
    for label, earned in ((labels.clean, summary["clean"]), (labels.findings, summary["findings"])):
        if label and earned:
            with checks.optional("a label"):
                github.write("POST", f"{issue}/labels", {"labels": [label]})
        elif label:
            with suppress(Refused):  # it did not have the label
                github.write("DELETE", f"{issue}/labels/{quote(label, safe='')}")


def _conclusion(report: Json) -> str:
    if report["gate"] and not report["gate"]["passed"]:
        return "failure"
    return "success" if report["summary"]["clean"] else "neutral"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
