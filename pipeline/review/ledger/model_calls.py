"""Each call that a review makes to a model: reserved against the budget before, and kept after."""

import json
from typing import Any

import sqlalchemy as sa

from brakeline.ledger.database import reading, transaction
from brakeline.pipeline.review.tables import model_calls as calls


def reserve(job_id: str, question: str, model: str, prompt: int, reply: int, budget: int) -> int | None:
    """The new call's id, or None if it could take the job past its budget.

    The reservation is written before the call, so one that crashes or times out still counts.
    """
    spent = sa.select(sa.func.sum(calls.c.prompt_tokens + calls.c.reply_tokens)).where(
        calls.c.job_id == job_id
    )
    row = {
        "job_id": job_id,
        "question": question,
        "model": model,
        "prompt_tokens": prompt,
        "reply_tokens": reply,
    }
    with transaction() as tx:
        tx.lock(f"tokens:{job_id}")
        if (tx.execute(spent).scalar() or 0) + prompt + reply > budget:
            return None
        return int(tx.execute(sa.insert(calls).values(row).returning(calls.c.id)).scalar_one())


def record(call: int, prompt_tokens: int, reply_tokens: int, reply: dict[str, Any]) -> None:
    used = {"prompt_tokens": prompt_tokens, "reply_tokens": reply_tokens, "reply": json.dumps(reply)}
    with transaction() as tx:
        tx.execute(sa.update(calls).where(calls.c.id == call).values(used))


def release(call: int) -> None:
    """Give back the reservation of a call that the server turned away."""
    with transaction() as tx:
        tx.execute(sa.delete(calls).where(calls.c.id == call))


def replies(job_id: str, question: str) -> dict[str, dict[str, Any]]:
    """What each model has already answered to this question."""
    asked = (calls.c.job_id == job_id, calls.c.question == question, calls.c.reply.is_not(None))
    with reading() as tx:
        found = tx.execute(sa.select(calls.c.model, calls.c.reply).where(*asked))
        return {row.model: json.loads(row.reply) for row in found}


def usage(job_id: str) -> list[dict[str, Any]]:
    sums = [sa.func.sum(calls.c[name]).label(name) for name in ("prompt_tokens", "reply_tokens")]
    query = sa.select(calls.c.model, sa.func.count().label("calls"), *sums).where(calls.c.job_id == job_id)
    with reading() as tx:
        return [dict(row) for row in tx.execute(query.group_by("model").order_by("model")).mappings()]
