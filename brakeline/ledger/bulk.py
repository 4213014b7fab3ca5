"""Stores many like jobs in one transaction, a batch to a statement."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import JSON, Integer, Text, bindparam, cast, func, literal_column, select, true

from brakeline.ledger import generations, rows
from brakeline.ledger.commands import check_same_pipeline
from brakeline.ledger.creation import VALUES, NewJob, parameters
from brakeline.ledger.database import Transaction, transaction, upsert
from brakeline.ledger.tables import jobs

Batch = Sequence[tuple[str, str, str | None, int]]
"""Each job's id, payload, machine and position."""


def _insert(tx: Transaction) -> Any:
    """The batch goes as one JSON parameter, which the database takes apart."""
    batch = bindparam("batch", type_=Text)
    each = func.json_array_elements(cast(batch, JSON)) if tx.on_postgres else func.json_each(batch)
    value = each.table_valued("value").c.value

    def field(index: int) -> Any:
        if tx.on_postgres:
            return value.op("->>")(literal_column(str(index)))
        return func.json_extract(value, f"$[{index}]")

    own = {"id": field(0), "root_id": field(0), "payload": field(1), "machine": field(2)}
    values = VALUES | own | {"position": cast(field(3), Integer)}
    typed = select(*(cast(each, jobs.c[name].type) for name, each in values.items())).where(true())
    return upsert(tx, jobs).from_select(list(values), typed).on_conflict_do_nothing().returning(jobs.c.id)


def submit_many(like: NewJob, batches: Iterable[Batch]) -> None:
    """A known id keeps the job that has it."""
    with transaction() as tx:
        statement = _insert(tx)
        shared = {
            name: value
            for name, value in parameters(like).items()
            if name not in ("id", "root_id", "payload", "machine", "position")
        }
        for batch in batches:
            new = tx.execute(statement, shared | {"batch": json.dumps(batch)}).scalars().all()
            if known := {job[0] for job in batch} - {*new}:
                others = select(*rows.STATE).where(
                    jobs.c.id.in_(known), jobs.c.pipeline != like.policy.pipeline
                )
                for other in tx.execute(others.limit(1)):
                    check_same_pipeline(other, like.policy.pipeline)
            for job_id in new if generations.needs_a_look(like) else ():
                generations.look_at(tx, replace(like, id=job_id))
