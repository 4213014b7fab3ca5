"""The poll for pull requests whose webhook never came."""

from brakeline.pipeline.review.settings import review_settings
from brakeline.plugins import DAY, Entry


def entries() -> list[Entry]:
    every = review_settings().github_poll_seconds or DAY  # at 0, a round only forgets old deliveries
    return [Entry("missed_pull_requests", "brakeline.pipeline.review.github.jobs:start_poll", every)]
