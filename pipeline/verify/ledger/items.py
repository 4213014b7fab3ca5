"""The board: mark an item done, release it, verify it, and read it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa

from brakeline import ledger
from brakeline.core.states import Reason
from brakeline.errors import InvalidInput
from brakeline.ledger import rows
from brakeline.ledger.database import NOW, Transaction, reading, transaction
from brakeline.ledger.tables import jobs, receipts
from brakeline.pipeline.repos.tables import repositories
from brakeline.pipeline.verify.ledger import strikes
from brakeline.pipeline.verify.ledger.strikes import WAITING, Board
from brakeline.pipeline.verify.tables import checks, items, sweeps

Row: TypeAlias = sa.Row[*tuple[Any, ...]]

_NEW_SERIES = {"series": items.c.series + 1, "announced_at": None}


class Changed(InvalidInput):
    """The item is no longer as it was shown."""


def seen_as(item: Any) -> str:
    """Differs after a release, a new commit or a strike."""
    return f"{item.series}.{item.strikes}"


def _check_unchanged(tx: Transaction, board: Board, key: str | None, seen: str | None) -> None:
    """Needs the board's lock. A check that runs is a change too, since its failure would then not count."""
    if seen is not None:
        item = tx.execute(sa.select(strikes.standings(board, items.c.key == key))).one()
        if seen != seen_as(item) or item.verified_at is not None or item.hold == strikes.Hold.RUNNING:
            raise Changed(f"{key} has changed since it was shown")


def mark_done(
    board: Board, key: str, repo: str, commit: str, machine: str | None = None, seen: str | None = None
) -> None:
    """At the commit that it already has, nothing changes."""
    finished = {"repo": repo, "commit": commit, "machine": machine, "done_at": NOW, "verified_at": None}
    with transaction() as tx:
        strikes.lock_board(tx, board.name)
        _check_unchanged(tx, board, key, seen)
        old = tx.execute(sa.select(items).where(items.c.board == board.name, items.c.key == key)).first()
        if old is None:
            tx.execute(sa.insert(items).values(board=board.name, key=key, series=1, **finished))
            return
        if (old.repo, old.commit) == (repo, commit):
            return
        registered = sa.select(repositories.c.name).where(repositories.c.name == old.repo)
        if old.repo != repo and tx.execute(registered).first():
            raise InvalidInput(f"item {key!r} belongs to the repository {old.repo!r}; choose another key")
        for live in tx.execute(strikes.LIVE_CHECKS.where(checks.c.item_id == old.id)).all():
            ledger.cancel_in(tx, live.job_id, Reason.SUPERSEDED, f"its item moved on to {commit[:12]}")
        strikes.announce_due(tx, board.name, items.c.id == old.id)
        tx.execute(sa.update(items).where(items.c.id == old.id).values(finished | _NEW_SERIES))


def release(
    board: Board, key: str | None = None, repo: str | None = None, seen: str | None = None
) -> list[str]:
    """Start a new series for those of these items that are not verified, and return their keys."""
    chosen = _matching(key=key, repo=repo)
    with transaction() as tx:
        strikes.lock_board(tx, board.name)
        _check_unchanged(tx, board, key, seen)
        strikes.announce_due(tx, board.name, *chosen)
        released = sa.update(items).where(items.c.board == board.name, WAITING, *chosen).values(_NEW_SERIES)
        return sorted(tx.execute(released.returning(items.c.key)).scalars())


def drop_board(board: Board) -> None:
    """Forget a board's items. Their checks' jobs stay in the ledger."""
    with transaction() as tx:
        tx.execute(sa.delete(items).where(items.c.board == board.name))
        tx.execute(sa.delete(sweeps).where(sweeps.c.board == board.name))


def verify(job_id: str, repo: str) -> bool:
    """Record this check's pass. False if it has been cancelled, or its item is at another commit."""
    with transaction() as tx:
        check = tx.execute(_with_board(job_id)).first()
        if check is None:
            return False
        strikes.lock_board(tx, check.board)
        current = (items.c.id == check.item_id, items.c.commit == check.commit, items.c.repo == repo)
        passed = sa.update(items).where(*current, sa.exists().where(jobs.c.id == job_id, rows.LIVE))
        return bool(
            tx.execute(passed.values(verified_at=sa.func.coalesce(items.c.verified_at, NOW))).rowcount
        )


def record_steps(job_id: str, steps: list[dict[str, Any]]) -> None:
    with transaction() as tx:
        tx.execute(sa.update(checks).where(checks.c.job_id == job_id).values(steps=steps))


def after_check(job_id: str) -> None:
    """Announce the give-up, if this check was its item's last strike."""
    with transaction() as tx:
        if check := tx.execute(_with_board(job_id)).first():
            strikes.lock_board(tx, check.board)
            strikes.announce_due(tx, check.board, items.c.id == check.item_id)


def _with_board(job_id: str) -> sa.Executable:
    return (
        sa.select(checks.c.item_id, checks.c.commit, items.c.board)
        .join(items)
        .where(checks.c.job_id == job_id)
    )


def _matching(
    key: str | None = None, repo: str | None = None, verified: bool | None = None, search: str = ""
) -> list[sa.ColumnElement[bool]]:
    wanted = [
        column == value for column, value in ((items.c.key, key), (items.c.repo, repo)) if value is not None
    ]
    wanted += [items.c.key.icontains(search, autoescape=True)] if search else []
    return wanted if verified is None else [*wanted, ~WAITING if verified else WAITING]


def read(
    board: Board,
    *,
    hold: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    newest_first: bool = False,
    **matching: Any,
) -> Sequence[Row]:
    """Oldest first, each with its standing and the `cause` of its last setback."""
    found = strikes.standings(board, *_matching(**matching))
    cause = sa.select(receipts.c.error).where(receipts.c.id == found.c.last_setback).scalar_subquery()
    query = sa.select(found, cause.label("cause"))
    order = (found.c.done_at, found.c.id)
    query = query.order_by(*(each.desc() if newest_first else each for each in order))
    if hold is not None:
        query = query.where(found.c.hold == hold)
    with reading() as tx:
        return tx.execute(query.limit(limit).offset(offset)).all()


def count(board: Board, repo: str | None = None) -> dict[str, int]:
    """How many items are verified, ready for a check, or under each hold."""
    found = strikes.standings(board, *_matching(repo=repo))
    free = sa.case((found.c.verified_at.is_(None), "ready"), else_="verified")
    kinds = sa.select(sa.func.coalesce(found.c.hold, free).label("kind")).subquery()
    with reading() as tx:
        counted = tx.execute(sa.select(kinds.c.kind, sa.func.count()).group_by(kinds.c.kind)).all()
    return dict.fromkeys(("ready", *(hold.value for hold in strikes.Hold), "verified"), 0) | dict(counted)


def live_check(item_id: int) -> str | None:
    query = strikes.LIVE_CHECKS.with_only_columns(checks.c.job_id).where(checks.c.item_id == item_id)
    with reading() as tx:
        return tx.execute(query).scalar()


def history(item_id: int) -> tuple[Sequence[Row], Sequence[Row]]:
    """An item's checks and all their receipts, oldest first."""
    mine = checks.c.item_id == item_id
    started = sa.select(checks, jobs.c.status, jobs.c.created_at, jobs.c.ended_at).join(jobs).where(mine)
    theirs = sa.select(receipts).join(checks, checks.c.job_id == receipts.c.job_id).where(mine)
    with reading() as tx:
        return tx.execute(started.order_by(checks.c.id)).all(), tx.execute(
            theirs.order_by(receipts.c.id)
        ).all()
