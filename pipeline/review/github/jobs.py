"""The small jobs around a pull request's review, and the round that starts the poll."""

import json
import logging
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field

from brakeline import Context, Later, Pipeline, ledger, submission
from brakeline.core.states import LIVE, Status
from brakeline.errors import InvalidInput, Refuse
from brakeline.ledger import queries
from brakeline.ledger.database import transaction
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.github.addresses import Pull
from brakeline.pipeline.review.ledger import pulls, reviews
from brakeline.pipeline.review.settings import review_settings

log = logging.getLogger(__name__)

Json = dict[str, Any]


class PullPayload(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    pr: str = Field(max_length=500)
    asked_by: str | None = Field(default=None, max_length=100)


closing = Pipeline("review.close", max_retries=4)
looking_up = Pipeline("review.lookup", payload=PullPayload, max_retries=4)
merging = Pipeline("review.merged", payload=PullPayload, max_retries=4)
polling = Pipeline("review.poll", max_retries=0, expires=86_400)  # the next round is its retry


@closing.phase(max_waits=20)
def close(ctx: Context, data: Json) -> None:
    """A review that failed or was stopped leaves no check run in progress, and no trial review."""
    job = queries.state(data["job_id"])
    if job.pipeline != "review" or job.status not in (Status.FAILED, Status.CANCELLED):
        return
    asked, head = json.loads(queries.payload_of(job.id)), reviews.head_of(job.id)
    if not (asked["post"] and addresses.has_login()):
        return
    if job.lease is not None:
        raise Later(3, "the review is still stopping, and may yet open its check run")
    if head is None:
        return
    from brakeline.pipeline.repos.github.client import GitHub
    from brakeline.pipeline.review.github import checks, posting

    pull, failed = Pull.at(asked["pr"]), job.status == Status.FAILED
    # Not the job's error, which can name paths and hosts that a pull request's readers should not see.
    text = f"The review ended as `{job.reason}`. For the cause, run `brakeline jobs show {job.id}`."
    with GitHub(pull.slug) as github:
        ending = ("failure", "The review failed") if failed else ("cancelled", "The review was stopped")
        checks.finish(github, head, job.id, *ending, text, create=False)
        if job.phase == "finalize" and not pulls.has_live_review(*pull):
            with checks.optional("removing a trial review"):
                posting.own_reviews(github, pull, github.login())


@looking_up.phase
def look_up(ctx: Context, data: Json) -> str:
    """Act on a pull request as it is now: after a mention, or deliveries whose order is unknown."""
    from brakeline.pipeline.repos.github.client import GitHub, Refused
    from brakeline.pipeline.review.github import opening, triggers

    pull, person = _registered(data["pr"]), data["asked_by"]
    with GitHub(pull.slug) as github:
        if person is not None:
            try:
                access = github.get(f"collaborators/{quote(person, safe='')}/permission")["permission"]
            except Refused as error:
                if error.status != 404:
                    raise
                access = "none"
            if access not in ("admin", "write"):  # a maintainer's is given as write
                return f"ignored: {person} has no write access"
        state = opening.state_of(github, pull)
    with transaction() as tx:
        return triggers.observe(tx, pull, state, fetched=True, asked=person is not None)


@merging.phase(timeout=1800)
def add_item(ctx: Context, data: Json) -> str | None:
    """Put a merged pull request on the sweep's board, if the repository opts in, and return its key."""
    from brakeline.pipeline.repos import repo_config
    from brakeline.pipeline.repos.git.command import GitFailed
    from brakeline.pipeline.repos.github.client import GitHub
    from brakeline.pipeline.review.github import opening
    from brakeline.pipeline.review.options import Config
    from brakeline.pipeline.verify.ledger import items, strikes

    pull = _registered(data["pr"])
    with GitHub(pull.slug) as github:
        state = opening.state_of(github, pull)
    commit = state.merge_commit_sha
    if not (state.merged_at and commit):
        raise Later(30, f"GitHub does not show {pull} as merged")
    repository = opening.repository_of(pull.slug)
    store = repository.open(commit)
    if store.find(commit) is None:
        raise GitFailed(f"could not fetch {commit[:12]}, the merge of {pull}")
    config = repo_config.from_commit(store, commit, "review", Config)
    if config is None or not config.sweep_merged:
        return None
    key = f"{repository.name}#{pull.number}"
    items.mark_done(strikes.Board(), key, repository.name, commit)
    return key


@polling.phase(timeout=1800)
def poll(ctx: Context, data: Json) -> Json:
    """Make up for deliveries that never came. One repository that cannot be read does not sink the rest."""
    from brakeline.pipeline.repos.github.client import Unavailable
    from brakeline.pipeline.review.github.polling import catch_up

    started, errors = [], {}
    slugs = _watched()
    for slug in slugs:
        try:
            started += catch_up(slug)
        except (Refuse, Unavailable) as error:
            log.warning("cannot poll %s: %s", slug, error)
            errors[slug] = str(error)
    if errors and len(errors) == len(slugs):
        raise Refuse("; ".join(list(errors.values())[:5]))
    return {"started": started, "errors": errors}


def start_poll() -> None:
    """The periodic round. While a poll is live, perhaps waiting out a rate limit, no other starts."""
    pulls.forget_old_deliveries()
    if review_settings().github_poll_seconds and addresses.has_login() and _watched():
        job = submission.prepare(polling.name)
        # A revoked token fails every poll, and only the first of those is news.
        if any(last.status == Status.FAILED for last in queries.newest(polling.name, None, False, 1)):
            job = replace(job, policy=replace(job.policy, alert=False))
        with transaction() as tx:
            if not any((polling.name, status) in queries.live_counts(tx) for status in LIVE):
                ledger.submit_in(tx, job)


def _watched() -> list[str]:
    return sorted(slug for slug, repo in addresses.every_registered().items() if repo.watched)


def _registered(url: str) -> Pull:
    pull = Pull.at(url)
    if addresses.registered(pull.slug) is None:
        raise InvalidInput(f"{pull.slug} is not a registered repository")
    return pull
