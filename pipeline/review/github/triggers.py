"""From a pull request's state, however it was learnt, to the jobs that start and stop.

Deliveries, the poll and a running review all come through `observe`, under one lock for the pull request.
"""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from brakeline import ledger, submission
from brakeline.core import ids
from brakeline.core.states import LIVE, Reason, Status
from brakeline.errors import Stopped
from brakeline.ledger import rows
from brakeline.ledger.database import Transaction, transaction
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.github.addresses import Pull
from brakeline.pipeline.review.findings import Json
from brakeline.pipeline.review.ledger import pulls

STARTED = "started "
LATE = "ignored: a newer state of the pull request is known"

Number = Annotated[int, Field(ge=1, lt=10**9)]


class Document(BaseModel):
    """A part of GitHub's JSON."""

    model_config = ConfigDict(hide_input_in_errors=True, defer_build=True)


class Named(Document):
    full_name: str


class _Side(Document):
    sha: str = Field(pattern=f"^({addresses.COMMIT.pattern})$")
    ref: str
    repo: Named | None = None
    """None for a fork that has been deleted."""


class PullState(Document):
    number: Number
    state: Literal["open", "closed"]
    draft: bool = False
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    updated_at: AwareDatetime
    head: _Side
    base: _Side

    @property
    def seen(self) -> pulls.Seen:
        shut, going = "merged" if self.merged_at else "closed", "draft" if self.draft else "open"
        return pulls.Seen(
            self.head.sha, shut if self.state == "closed" else going, self.updated_at.timestamp()
        )

    @property
    def from_fork(self) -> bool:
        return self.head.repo is None or self.head.repo != self.base.repo


def observe(
    tx: Transaction,
    pull: Pull,
    state: PullState,
    *,
    fetched: bool,
    before: str | None = None,
    asked: bool = False,
) -> str:
    """Act on the state, and say what was done.

    It was `fetched` from GitHub just now, or else delivered, perhaps late; a push's delivery names the head
    that came `before`. `asked` means that a person wants the review, of a draft or a failed head too.
    """
    known, now = pulls.lock(tx, *pull), state.seen
    if known and now.updated_at < known.updated_at:
        return LATE
    # GitHub's times are whole seconds, so only GitHub can say which of these two came last.
    tied = known is not None and known != now and known.updated_at == now.updated_at
    if known and tied and not fetched and state.state == "open" and before != known.head:
        return f"asking GitHub for the current head in {start(tx, 'review.lookup', pull)}"
    pulls.remember(tx, *pull, now)
    if state.state == "closed":
        stopped = pulls.stop_reviews(tx, *pull, None, Reason.REQUESTED, f"{pull} was {now.state}")
        if now.state == "merged" and (known is None or known.state != "merged"):
            start(tx, "review.merged", pull)
        return f"{now.state}; reviews cancelled: {stopped}"
    pulls.stop_reviews(tx, *pull, now.head, Reason.SUPERSEDED, f"{pull} has moved on to {now.head[:12]}")
    if state.draft and not asked:
        return "a draft waits until it is ready for review"
    job = pulls.job_of(tx, *pull, now.head)
    if job and not (asked and job.status in (None, Status.FAILED, Status.CANCELLED)):
        return f"this head already has the job {job.id}"
    job_id = start(tx, "review", pull, head=now.head, post=True)
    pulls.assign(tx, *pull, now.head, job_id)
    return STARTED + job_id


def start(tx: Transaction, pipeline: str, pull: Pull, **more: object) -> str:
    payload: Json = {"pr": pull.url, **more}
    job_id = ids.fresh(f"{pipeline}-{pull.slug.partition('/')[2]}-{pull.number}")
    ledger.submit_in(tx, submission.prepare(pipeline, payload, job_id=job_id))
    return job_id


def reconcile(pull: Pull, state: PullState) -> str | None:
    """For a review that finds its pull request changed: a delivery may have been lost."""
    repo = addresses.registered(pull.slug)
    if repo is None or not repo.watched:
        return None
    with transaction() as tx:
        return observe(tx, pull, state, fetched=True)


def take_head(pull: Pull, head: str, job_id: str) -> None:
    """Make this the one job that posts for the head. One started by hand supersedes the one there was."""
    with transaction() as tx:
        pulls.lock(tx, *pull)
        if rows.find(tx, job_id).status not in LIVE:
            raise Stopped(f"{job_id} has ended")
        other = pulls.job_of(tx, *pull, head)
        if other and other.id != job_id and other.status in LIVE:
            ledger.cancel_in(tx, other.id, Reason.SUPERSEDED, f"superseded by {job_id}")
        pulls.assign(tx, *pull, head, job_id)
