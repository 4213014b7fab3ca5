"""Runs a pipeline under test on a real worker and a ledger of its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from brakeline import ledger, settings
from brakeline.api.jobs import Job
from brakeline.api.running import run_watching
from brakeline.core.definition import Pipeline
from brakeline.errors import InvalidInput
from brakeline.ledger import database


@pytest.fixture
def brakeline_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """Point this process at a new, embedded installation, whatever the environment and `.env` say."""
    home = tmp_path_factory.mktemp("brakeline")
    with settings.isolated(home):
        yield home
        database.disconnect()


def run(pipeline: str | Pipeline, payload: Any = None, *, timeout: float = 60, **options: Any) -> Job:
    """`brakeline.run`, without sitting out any backoff or wait."""
    if not settings.settings().embedded:
        raise InvalidInput(
            "brakeline.testing.run would hurry jobs on a cluster; use the brakeline_home fixture"
        )
    return run_watching(pipeline, payload, lambda job: ledger.hurry(job.id), timeout=timeout, **options)
