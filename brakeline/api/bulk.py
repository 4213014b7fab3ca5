"""Submitting many jobs in one transaction."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest
from typing import Any, overload
from uuid import UUID

from brakeline import ledger, submission
from brakeline.api import submitting
from brakeline.api.jobs import Job, get
from brakeline.core import ids, serialization
from brakeline.core.definition import Pipeline
from brakeline.errors import InvalidInput
from brakeline.integrations import otel
from brakeline.ledger import callers

_BATCH_JOBS, _BATCH_BYTES = 2_000, 4 * serialization.MIB
_MISSING: Any = object()


class Jobs(Sequence[Job]):
    """Reads each job when it is asked for."""

    def __init__(self, prefix: str, keys: Sequence[str | int]) -> None:
        self._prefix, self._keys = prefix, keys

    def __len__(self) -> int:
        return len(self._keys)

    @overload
    def __getitem__(self, index: int) -> Job: ...

    @overload
    def __getitem__(self, index: slice) -> "Jobs": ...

    def __getitem__(self, index: int | slice) -> "Job | Jobs":
        if isinstance(index, slice):
            return Jobs(self._prefix, self._keys[index])
        return get(f"{self._prefix}{self._keys[index]}")


def _batches(
    name: str, payloads: Iterable[Any], prefix: str, job_ids: Sequence[str] | None
) -> Iterator[list[Any]]:
    batch: list[Any] = []
    size = 0
    for position, (payload, job_id) in enumerate(zip_longest(payloads, job_ids or (), fillvalue=_MISSING)):
        if job_ids is not None and (payload is _MISSING or job_id is _MISSING):
            raise InvalidInput(f"job_ids has {len(job_ids):,} ids, and there must be one for each payload")
        try:
            job_id = f"{prefix}{position}" if job_ids is None else ids.checked(job_id)
            batch.append((job_id, *submission.check_payload(name, payload), position))
        except InvalidInput as error:
            raise InvalidInput(f"job {position}: {error}") from None
        size += len(batch[-1][1])
        if len(batch) == _BATCH_JOBS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def submit_many(
    pipeline: str | Pipeline,
    payloads: Iterable[Any],
    job_ids: Iterable[str] | None = None,
    partition: str | int | UUID | None = None,
    *,
    priority: int = 0,
    run_at: datetime | None = None,
    start_within: float | None = None,
) -> Sequence[Job]:
    """Store one job a payload: all of them, or none."""
    if isinstance(payloads, str | bytes | dict) or isinstance(job_ids, str):
        raise InvalidInput("submit_many takes a list of payloads, and a list of ids or none")
    with submitting.saying_if_stored():
        like = submission.without_payload(
            pipeline, priority=priority, run_at=run_at, partition=partition, start_within=start_within
        )
    named = None if job_ids is None else list(job_ids)
    prefix, count = f"{like.id}-" * (named is None), 0
    # All are checked first, so that a slow generator holds no lock in the ledger.
    with tempfile.TemporaryFile("w+") as checked:
        for batch in _batches(like.policy.pipeline, payloads, prefix, named):
            checked.write(json.dumps(batch) + "\n")
            count += len(batch)
        checked.seek(0)
        served = submitting.recently_served(like)
        with otel.sending(like.policy.pipeline) as trace, callers.joined():
            ledger.submit_many(replace(like, trace=trace), map(json.loads, checked))
    if count and not served:
        submitting.warn_that_it_waits(like)
    return Jobs(prefix, range(count) if named is None else named)
