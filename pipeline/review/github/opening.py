"""Prepare the review of a pull request: ask GitHub what it is, and fetch it with git."""

from dataclasses import replace
from functools import partial

from brakeline import Context
from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.credentials import GITHUB_CREDENTIAL
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.github.addresses import Pull
from brakeline.pipeline.repos.github.client import GitHub
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.review import change, ownership
from brakeline.pipeline.review.findings import Json
from brakeline.pipeline.review.github import checks, triggers
from brakeline.pipeline.review.github.triggers import PullState
from brakeline.pipeline.review.ledger import reviews


def state_of(github: GitHub, pull: Pull) -> PullState:
    return PullState.model_validate(github.get(f"pulls/{pull.number}"))


def repository_of(slug: str) -> Repository:
    """Fetched with its registered credential, or else with the login that the API is used with."""
    known = addresses.registered(slug)
    url = f"{addresses.site_url()}/{slug}.git"
    found = Repository.named(known.name) if known else Repository(slug, url)
    if found.credential is None and addresses.has_login() and found.location.startswith("http"):
        return replace(found, credential=GITHUB_CREDENTIAL)
    return found


def read_pull(ctx: Context, asked: Json) -> change.Change:
    pull = Pull.at(asked["pr"])
    if asked["post"] and not addresses.has_login():
        raise InvalidInput("posting needs BRAKELINE_GITHUB_TOKEN, or BRAKELINE_GITHUB_APP_ID and _APP_KEY")
    with GitHub(pull.slug, partial(ownership.confirm, ctx)) as github:
        state = state_of(github, pull)
        # A retry keeps the head that its check run is on.
        head = asked["head"] or reviews.head_of(ctx.job_id) or state.head.sha
        reviews.store(ctx.job_id, head)
        if asked["post"]:
            if asked["head"] and (head != state.head.sha or state.state == "closed"):
                triggers.reconcile(pull, state)
            triggers.take_head(pull, head, ctx.job_id)
            checks.begin(github, head, ctx.job_id)
    repository = repository_of(pull.slug)
    # The base commit that GitHub reports lags behind its branch; but once merged, the branch holds the head.
    base = f"refs/heads/{state.base.ref}" if state.state == "open" else state.base.sha
    store = repository.open(base, head)
    if store.find(head) is None:
        raise GitFailed(f"could not fetch {head[:12]}, the head of {pull}")
    found = change.read(repository, store, store.resolve(base), head, ctx.workdir)
    return replace(found, from_fork=state.from_fork)
