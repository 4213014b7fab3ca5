"""Schedules. One transaction moves a schedule past a slot and stores the slot's job, so each gets one."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import delete, select, update

from brakeline.core import ids, policy
from brakeline.core.definition import Pipeline
from brakeline.core.schedules import Schedule
from brakeline.errors import InvalidInput, NotFound
from brakeline.integrations import otel
from brakeline.ledger import rows, worker_registry
from brakeline.ledger.creation import NewJob, create
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import facts, jobs, pipelines, schedules, workers

HISTORY = 50  # entries
_ON_TIME = 5.0  # seconds: a slot that is later than this needs `catch_up`
_FORGET_AFTER = 30 * 86_400  # with no worker that has its pipeline


def definition(row: JobRow) -> Schedule:
    return _load(json.loads(row.definition))


def _load(fields: dict[str, Any]) -> Schedule:
    return Schedule(**{name: fields[name] for name in Schedule.__dataclass_fields__})


def _stored(pipeline: Pipeline) -> str:
    return json.dumps([vars(each) for each in pipeline.schedules.values()])


def version_of(pipeline: Pipeline) -> str:
    return f"schedules:{pipeline.name}:{hashlib.sha256(_stored(pipeline).encode()).hexdigest()[:16]}"


def announce(served: Iterable[Pipeline]) -> None:
    """Store each pipeline's version of its schedules, with the time at which it was first seen."""
    with transaction() as tx:
        for each in sorted(served, key=version_of):
            first_seen = upsert(tx, facts).values(name=version_of(each), value=_stored(each), noted_at=NOW)
            tx.execute(first_seen.on_conflict_do_nothing())


def _in_force(tx: Transaction) -> dict[str, list[Schedule]]:
    """For each pipeline that a live worker has: of their versions, the one that was first seen last."""
    announced = select(workers.c.schedules).where(workers.c.id.in_(worker_registry.LIVE_IDS))
    pipeline_of = {
        version: pipeline
        for each in tx.execute(announced.distinct()).scalars()
        for pipeline, version in json.loads(each or "{}").items()
    }
    versions = select(facts).where(facts.c.name.in_(pipeline_of)).order_by(facts.c.noted_at, facts.c.name)
    return {pipeline_of[row.name]: list(map(_load, json.loads(row.value))) for row in tx.execute(versions)}


def _changes(tx: Transaction) -> tuple[set[str], list[str], list[Schedule]]:
    """The served pipelines, the names of the schedules to remove, and those to write."""
    in_force, now, known = _in_force(tx), tx.now(), tx.execute(select(schedules)).all()
    wanted = {each.name: each for _, found in sorted(in_force.items()) for each in found}
    gone = [
        row.name
        for row in known
        if row.name not in wanted
        and (definition(row).pipeline in in_force or (row.next_at < now - _FORGET_AFTER and not row.paused))
    ]
    return set(in_force), gone, list({*wanted.values()} - {*map(definition, known)})


def synchronize() -> set[str]:
    """Bring the table in line with the live workers' code. Returns the pipelines that those have."""
    with reading() as tx:
        served, gone, changed = _changes(tx)
    if gone or changed:
        with transaction() as tx:
            tx.lock("schedules")
            served, gone, changed = _changes(tx)
            tx.execute(delete(schedules).where(schedules.c.name.in_(gone)))
            for each in changed:
                _write(tx, each)
    return served


def _write(tx: Transaction, new: Schedule) -> None:
    """It keeps its pause and its history, and its next slot unless its times have changed."""
    old = tx.execute(select(schedules).where(schedules.c.name == new.name).with_for_update()).first()
    row: dict[str, Any] = {"definition": json.dumps(vars(new))}
    afresh = {"next_at": next(new.after(tx.now())), "owed": "[]"}
    if old is None:
        tx.execute(schedules.insert().values(name=new.name, paused=False, history="[]", **row, **afresh))
    else:
        _set(tx, old, **row | (afresh if definition(old).timing != new.timing else {}))


def _set(tx: Transaction, row: JobRow, **changes: Any) -> None:
    tx.execute(update(schedules).where(schedules.c.name == row.name).values(changes))


def _locked(tx: Transaction, name: str) -> JobRow:
    named = select(schedules).where(schedules.c.name == name).with_for_update()
    if (row := tx.execute(named).first() if name.isprintable() else None) is None:
        raise NotFound(f"there is no schedule {name!r}; `brakeline schedules` lists them")
    return row


def _is_busy(tx: Transaction, row: JobRow) -> bool:
    live = select(jobs.c.id).where(jobs.c.id == row.last_job, rows.LIVE)
    return not definition(row).overlap and tx.execute(live).first() is not None


def _submit(tx: Transaction, schedule: Schedule, job_id: str, slot: float) -> None:
    stored = tx.execute(select(pipelines.c.policy).where(pipelines.c.name == schedule.pipeline)).scalar_one()
    with otel.sending(policy.load(stored).pipeline, job_id) as trace:
        create(tx, NewJob(job_id, policy.load(stored), schedule.payload, scheduled_for=slot, trace=trace))


def _note(history: list[Any], outcome: str, slots: Sequence[float], job_id: str | None = None) -> None:
    """Slots in a row that were skipped, or missed, share an entry."""
    if not slots:
        return
    entry = {"outcome": outcome, "first": slots[0], "last": slots[-1], "count": len(slots), "job_id": job_id}
    if job_id is None and history and history[-1]["outcome"] == outcome:
        before = history.pop()
        entry |= {"first": before["first"], "count": before["count"] + len(slots)}
    history[:] = [*history, entry][-HISTORY:]


def fire(name: str) -> None:
    """Deal with a schedule's slots up to now. Raises `Locked` while another beat does."""
    with transaction(BRIEFLY) as tx:
        row, now = _locked(tx, name), tx.now()
        if row.paused:
            return
        schedule, history, owed = definition(row), json.loads(row.history), json.loads(row.owed)
        due, is_busy = schedule.between(row.next_at, now), _is_busy(tx, row)
        if is_busy or owed:
            _note(history, "skipped", due)
        elif due:
            kept = max(schedule.catch_up, now - due[-1] < _ON_TIME)
            _note(history, "missed", due[: max(0, len(due) - kept)])
            owed = list(due[max(0, len(due) - kept) :])
        starting, last_job = owed[: 0 if is_busy else None if schedule.overlap else 1], row.last_job
        for slot in starting:
            last_job = f"{name}@{datetime.fromtimestamp(slot, UTC):%Y%m%dT%H%M%SZ}"
            _submit(tx, schedule, last_job, slot)
            _note(history, "started", [slot], last_job)
        if due or starting:
            moved = {"next_at": next(schedule.after(now))} if due else {}
            left = {"owed": json.dumps(owed[len(starting) :]), "history": json.dumps(history)}
            _set(tx, row, last_job=last_job, **moved, **left)


def run_now(name: str, seen: str | None = None) -> str:
    with transaction() as tx:
        row, now = _locked(tx, name), tx.now()
        if seen not in (None, str(row.last_job), row.last_job or ""):
            raise InvalidInput(f"the schedule {name!r} has submitted {row.last_job} since it was shown")
        if _is_busy(tx, row):
            raise InvalidInput(f"{row.last_job} has not ended, and the schedule {name!r} allows no overlap")
        job_id, history = ids.fresh(name), json.loads(row.history)
        _submit(tx, definition(row), job_id, now)
        _note(history, "by hand", [now], job_id)
        _set(tx, row, last_job=job_id, history=json.dumps(history))
    return job_id


def set_paused(name: str, paused: bool) -> None:
    """The slots of a pause are not caught up on."""
    with transaction() as tx:
        row = _locked(tx, name)
        if row.paused != paused:
            _set(tx, row, paused=paused, owed="[]", next_at=next(definition(row).after(tx.now())))


def everything(tx: Transaction) -> Sequence[JobRow]:
    """Each with the ledger's time, and the status of its last job."""
    found = select(schedules, NOW.label("now"), jobs.c.status.label("last_status"))
    return tx.execute(
        found.outerjoin(jobs, jobs.c.id == schedules.c.last_job).order_by(schedules.c.name)
    ).all()
