"""Read a webhook's event. Nothing here calls GitHub: whatever needs to becomes a job."""

import re
from collections.abc import Callable
from functools import partial

from pydantic import Field

from brakeline.ledger.database import Transaction, transaction
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.github.addresses import Pull
from brakeline.pipeline.review.github import triggers
from brakeline.pipeline.review.github.triggers import Document, Named, Number, PullState
from brakeline.pipeline.review.ledger import pulls
from brakeline.pipeline.review.settings import review_settings

_ACTIONS = ("opened", "reopened", "synchronize", "ready_for_review", "closed")
_COMMENTS = ("issue_comment", "pull_request_review_comment")
_NOT_SPOKEN = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^ {0,3}>[^\n]*", re.DOTALL | re.MULTILINE)


class Ignored(Exception):
    """The delivery is sound, and asks for nothing."""


class _Event(Document):
    action: str = ""
    repository: Named


class _PullEvent(Document):
    pull_request: PullState
    before: str | None = None


class _User(Document):
    login: str = Field(max_length=100)
    type: str = "User"


class _Comment(Document):
    body: str
    user: _User


class _Thread(Document):
    number: Number
    pull_request: dict[str, object] | None = None


class _CommentEvent(Document):
    comment: _Comment
    issue: _Thread | None = None
    pull_request: _Thread | None = None


def receive(delivery: str, event: str, body: bytes) -> str:
    """Record the delivery with the jobs that it starts and stops, in one transaction, and say what it did.

    Raises `Ignored`, or pydantic's `ValidationError`.
    """
    act = _action(event, body)
    with transaction() as tx:
        if (earlier := pulls.earlier_outcome(tx, delivery)) is not None:
            raise Ignored(f"this delivery was received before ({earlier})")
        outcome = act(tx)
        pulls.record_delivery(tx, delivery, outcome)
    return outcome


def _action(event: str, body: bytes) -> Callable[[Transaction], str]:
    if event != "pull_request" and event not in _COMMENTS:
        raise Ignored("no review follows from this kind of event")
    common = _Event.model_validate_json(body)
    slug = common.repository.full_name.lower()
    repo = addresses.registered(slug)
    if repo is None or not repo.enabled:
        raise Ignored(f"the repository is {'disabled' if repo else 'not registered'}")
    if not repo.reviews:
        raise Ignored("the repository's reviews are switched off")
    if event == "pull_request" and common.action in _ACTIONS:
        found = _PullEvent.model_validate_json(body)
        pull, state = Pull(slug, found.pull_request.number), found.pull_request
        return partial(triggers.observe, pull=pull, state=state, fetched=False, before=found.before)
    if event == "pull_request" or common.action != "created":
        raise Ignored("no review follows from this action")
    said = _CommentEvent.model_validate_json(body)
    thread = said.issue if said.issue and said.issue.pull_request is not None else said.pull_request
    author = said.comment.user
    if thread is None or author.type != "User" or not _mentions(said.comment.body):
        raise Ignored("the comment is not a person's mention on a pull request")
    ask = partial(
        triggers.start, pipeline="review.lookup", pull=Pull(slug, thread.number), asked_by=author.login
    )
    return lambda tx: f"checking its author's access in {ask(tx)}"


def _mentions(comment: str) -> bool:
    """As on GitHub, not in code; nor in a quotation of somebody else."""
    name = re.escape(review_settings().github_mention.removeprefix("@"))
    return bool(re.search(rf"(?<![\w/])@{name}(?![\w/-])", _NOT_SPOKEN.sub(" ", comment), re.IGNORECASE))
