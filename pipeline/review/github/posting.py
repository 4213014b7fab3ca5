"""Keep one summary on a pull request, and comment on each finding once, however often this runs.

GitHub is the only record of what was posted. A review and its comments appear in one request, whose body
opens with a mark, so a run that crashed after that request is recognised by the next. The first review's
body is also the summary, which each later head rewrites.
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
from brakeline.ledger import alerts
from brakeline.ledger.database import transaction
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
_SUMMARY = re.compile(r"\s*<!-- brakeline summary job=(\w+) of=(\w+) -->")
_TRIAL = "<!-- brakeline trial -->"
_TRIALS = 16  # two writes each, of the 80 a minute that GitHub allows


class _Posted(NamedTuple):
    id: int
    mark: str
    job: str
    findings: list[str]
    """Those that it comments on."""
    url: str
    summary: tuple[str, str] | None
    """If it holds the summary: the job that wrote that last, and a digest of the head and its result."""


def publish(ctx: Context, change: Change, build: Callable[[set[str]], Json]) -> Json:
    """`build` makes the report, given the ids of the findings that were posted before."""
    pull, job = Pull.at(ctx.payload["pr"]), _digest(ctx.job_id)
    whole = build(set())
    ids = [each["id"] for each in whole["findings"] + whole["dropped"] if each["id"]]
    result = _digest([change.head, sorted(ids), whole["summary"]["findings"], whole["summary"]["complete"]])
    with GitHub(pull.slug, partial(ownership.confirm, ctx)) as github:
        login = github.login()
        earlier = own_reviews(github, pull, login)
        report = build({finding for each in earlier if each.job != job for finding in each.findings})
        url = next((each.url for each in earlier if each.summary == (job, result)), None)
        skipped = stale = _why_stale(ctx, github, pull, change.head)
        if url is None and stale is None:
            skipped = "this commit's review has been posted before"
            try:
                url = _post(github, pull, report, earlier, job, result)
            except Refused as error:
                if error.status not in (403, 404):
                    raise
                skipped = _refused(ctx, pull, error)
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


def _refused(ctx: Context, pull: Pull, error: Refused) -> str:
    """The review is done, so the job keeps its report. Nobody reads that of one that started by itself."""
    why = f"{error}; the login may not write pull requests, as a workflow's token may not on one from a fork"
    log.warning("not posted: %s", why)
    if ctx.payload["head"]:
        title, page = f"The review of {pull} was not posted", alerts.job_page(ctx.job_id)
        with transaction() as tx:
            alerts.record(tx, [alerts.Alert("unposted", pull.slug, title, why, page)])
    return why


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
            held = _SUMMARY.match(body, mark.end())
            # An older version also marked the findings in its body, which a new summary must spell out again.
            ids = [each for each in mark[3].split(",") if held or f"{each}</sub>" not in body]
            kept = f"{body[: mark.start(3)]}{','.join(ids)} -->"
            about = (ids, review["html_url"], held and (held[1], held[2]))
            found.append(_Posted(review["id"], kept, mark[1], *about))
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


def _post(
    github: GitHub, pull: Pull, report: Json, earlier: Sequence[_Posted], job: str, result: str
) -> str | None:
    """The summary's address, or None if it says all this already."""
    path = f"pulls/{pull.number}/reviews"
    # A review from an older version has no summary mark. The latest of those becomes the summary.
    holder = next((each for each in earlier if each.summary), earlier[-1] if earlier else None)
    if any(each.summary and each.summary[1] == result for each in earlier):
        return None

    def summary(inline: Sequence[Json]) -> str:
        others = [finding for finding in report["findings"] if finding not in inline]
        text = markdown.summary(report, others, _BODY_BYTES)[0]
        return f"<!-- brakeline summary job={job} of={result} -->\n\n{text}"

    def send(inline: Sequence[Json]) -> str | None:
        """The review's address, or None if GitHub refuses a comment."""
        if holder and not inline:
            return holder.url
        ids = ",".join(finding["id"] for finding in inline)
        text = (
            f"New in {report['head'][:7]}. [The summary]({holder.url}) has all."
            if holder
            else summary(inline)
        )
        body = f"<!-- brakeline job={job} result={result} findings={ids} -->\n\n{text}"
        # Always a comment: nothing that a review finds or fails to find can approve a change.
        review = {"commit_id": report["head"], "event": "COMMENT", "body": body}
        try:
            return str(github.write("POST", path, review | {"comments": _comments(inline)})["html_url"])
        except Refused as error:
            if error.status != 422 or not inline:
                raise
            log.warning("some comments go in the summary instead: %s", error)
            return None

    inline = [finding for finding in report["findings"] if finding["in_diff"] and not finding["test"]]
    url = next((each.url for each in earlier if each.job == job), None)
    if url is not None:  # this job crashed after its comments
        done = {finding for each in earlier if each.job == job for finding in each.findings}
        inline = [finding for finding in inline if finding["id"] in done]
    elif (url := send(inline)) is None:
        inline = _accepted(github, path, report["head"], inline)
        if (url := send(inline)) is None:
            inline, url = [], send([])
    if holder is None:
        return url
    github.write("PUT", f"{path}/{holder.id}", {"body": f"{holder.mark}\n\n{summary(inline)}"})
    return holder.url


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
