"""Compare a repository's open pull requests with what deliveries have said of them."""

from brakeline.ledger.database import transaction
from brakeline.pipeline.repos.github.addresses import Pull
from brakeline.pipeline.repos.github.client import GitHub, Refused
from brakeline.pipeline.review.github import opening, triggers
from brakeline.pipeline.review.github.triggers import PullState
from brakeline.pipeline.review.ledger import pulls

_STARTED_AT_ONCE = 20  # so that registering a busy repository does not set off hundreds of reviews


def catch_up(slug: str) -> list[str]:
    """Start a review for each open head that has never had one, and return those jobs' ids.

    What stops this from starting one again is the head's row, which is written with the job itself.
    """
    started: list[str] = []
    with GitHub(slug) as github:
        states = [PullState.model_validate(each) for each in github.each("pulls", state="open")]
        for state in states:
            if len(started) == _STARTED_AT_ONCE:
                break
            outcome = _observe(slug, state)
            if outcome.startswith(triggers.STARTED):
                started.append(outcome.removeprefix(triggers.STARTED))
        for number in sorted(pulls.last_seen_open(slug) - {state.number for state in states}):
            try:
                _observe(slug, opening.state_of(github, Pull(slug, number)))
            except Refused as error:
                if error.status != 404:
                    raise
                pulls.forget(slug, number)  # GitHub has removed it, so asking again would never end
    return started


def _observe(slug: str, state: PullState) -> str:
    with transaction() as tx:
        return triggers.observe(tx, Pull(slug, state.number), state, fetched=True)
