"""Runs or records jobs under test, in a ledger of their own."""

import tempfile
from collections import UserList
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Unpack

import pytest

from brakeline import ledger, settings, submission
from brakeline.api import submitting
from brakeline.api.jobs import Job
from brakeline.api.running import run_watching
from brakeline.core.definition import Options, Pipeline
from brakeline.errors import InvalidInput
from brakeline.ledger import callers, database, queries
from brakeline.testing.inline import see_through


@contextmanager
def _installation(home: Path) -> Iterator[Path]:
    with settings.isolated(home):
        try:
            yield home
        finally:
            database.disconnect()


@pytest.fixture
def brakeline_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """Point this process at a new, embedded installation, whatever the environment and `.env` say."""
    with _installation(tmp_path_factory.mktemp("brakeline")) as home:
        yield home


def run(
    pipeline: str | Pipeline,
    payload: Any = None,
    *,
    timeout: float = 60,
    inline: bool = False,
    signals: Mapping[str, Any] | None = None,
    scheduled_for: datetime | None = None,
    **options: Unpack[Options],
) -> Job:
    """`brakeline.run`, without sitting out any backoff or wait. The job gets `signals` before it starts."""
    if not settings.settings().embedded:
        raise InvalidInput(
            "brakeline.testing.run would hurry jobs on a cluster; use the brakeline_home fixture"
        )
    if inline or signals or scheduled_for:
        with callers.in_a_test():
            new = submission.prepare(pipeline, payload, **options)
            job = submitting.store(
                replace(new, scheduled_for=scheduled_for.timestamp() if scheduled_for else None)
            )
            for name, data in (signals or {}).items():
                job.signal(name, data)
            if inline:
                see_through(job.id)
                return job.refresh()
        options["job_id"] = job.id
    return run_watching(pipeline, payload, lambda job: ledger.hurry(job.id), timeout=timeout, **options)


class _Submitted(UserList[Job]):
    """Read from the ledger at each use, until that is gone."""

    def __init__(self, kept: list[Job] | None = None) -> None:
        self.kept = kept

    @property
    def data(self) -> list[Job]:  # type: ignore[override]
        return [Job(row) for row in queries.in_order_of_storing()] if self.kept is None else self.kept


@contextmanager
def submitted() -> Iterator[UserList[Job]]:
    """The jobs and protected tasks that are submitted in this block, oldest first. None of them runs."""
    jobs = _Submitted()
    with tempfile.TemporaryDirectory() as home, _installation(Path(home)), callers.in_a_test():
        yield jobs
        jobs.kept = jobs.data
        for job in jobs.kept:
            job.to_dict()  # reads all that a job would read later
