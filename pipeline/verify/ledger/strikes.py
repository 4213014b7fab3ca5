"""The sweep's brake: what holds an item, read from the receipts of its checks.

The engine produces the evidence. It opens a receipt before any of a check's code runs, and every ending
closes or writes one, so there is no way to fail that this does not count.
"""

import logging
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

from brakeline.core.states import Outcome
from brakeline.ledger import alerts, rows
from brakeline.ledger.database import NOW, Transaction
from brakeline.ledger.tables import IS_SETBACK, jobs, receipts
from brakeline.pipeline.verify.settings import verify_settings
from brakeline.pipeline.verify.tables import checks, items

log = logging.getLogger(__name__)

LIMIT = 3
PIPELINE = "verify"
MAIN_BOARD = "main"
GAVE_UP_ALERT = "gave_up"


@dataclass(frozen=True)
class Board:
    """Items that are swept together. Beat sweeps the main board alone."""

    name: str = MAIN_BOARD
    cooldown: float = field(default_factory=lambda: verify_settings().sweep_cooldown_seconds)


class Hold(StrEnum):
    RUNNING = "running"
    COOLDOWN = "cooldown"
    GAVE_UP = "gave_up"


@dataclass(frozen=True)
class GiveUp:
    board: str
    key: str
    repo: str
    commit: str
    series: int
    causes: dict[str, str]  # each strike's job, and what its receipt says

    def __str__(self) -> str:
        causes = "; ".join(f"({n}) {job}: {cause}" for n, (job, cause) in enumerate(self.causes.items(), 1))
        item = f"item {self.key!r} of {self.repo} at {self.commit[:12]}"
        return f"gave up on {item} after {LIMIT} strikes: {causes}"


# Any setback starts the cooldown, and all but a cancel are strikes.
_SETBACK = sa.and_(receipts.c.job_id == checks.c.job_id, IS_SETBACK)
_STRIKE = receipts.c.outcome != Outcome.CANCELLED

WAITING = items.c.verified_at.is_(None)
_CURRENT = (checks.c.item_id == items.c.id) & (checks.c.series == items.c.series) & WAITING

LIVE_CHECKS = (
    sa.select(checks.c.item_id, checks.c.job_id)
    .join(jobs, jobs.c.id == checks.c.job_id)
    .where(rows.LIVE, jobs.c.pipeline == PIPELINE)
)
COUNTED_JOBS = sa.select(checks.c.job_id).join(items, _CURRENT)
"""The jobs whose receipts decide a hold. Deleting one would hand its item a strike back."""


def standings(board: Board, *where: sa.ColumnElement[bool]) -> sa.Subquery:
    """The board's items, each with its `strikes`, `hold`, `rests_until` and `last_setback` (a receipt's id).

    It is one statement so that it sees one moment: a check is either live or has its last receipt.
    """
    count = sa.func.count(sa.distinct(sa.case((_STRIKE, receipts.c.job_id))))
    rests_until = sa.func.max(receipts.c.finished_at) + board.cooldown
    live = LIVE_CHECKS.subquery()
    hold = sa.case(
        (~WAITING, None),
        (items.c.id.in_(sa.select(live.c.item_id)), Hold.RUNNING.value),
        (count >= LIMIT, Hold.GAVE_UP.value),
        (rests_until > NOW, Hold.COOLDOWN.value),
    )
    return (
        sa.select(items, count.label("strikes"), hold.label("hold"), rests_until.label("rests_until"))
        .add_columns(sa.func.max(receipts.c.id).label("last_setback"))
        .select_from(items.outerjoin(checks, _CURRENT).outerjoin(receipts, _SETBACK))
        .where(items.c.board == board.name, *where)
        .group_by(items.c.id)
        .subquery()
    )


def item_page(key: str) -> str:
    return "/board/item?key=" + quote(key, safe="")


def lock_board(tx: Transaction, board: str) -> None:
    """Whoever changes a board's items or starts their checks takes this first."""
    tx.lock(f"board:{board}")


def announce_due(tx: Transaction, board: str, *where: sa.ColumnElement[bool]) -> None:
    """Announce each of these items that has its last strike and has not been announced. Needs the lock."""
    found = standings(Board(board, 0), WAITING, items.c.announced_at.is_(None), *where)
    due = sa.select(found.c.id).where(found.c.strikes >= LIMIT)
    if not (ids := tx.execute(due).scalars().all()):
        return
    struck = (
        sa.select(items, receipts.c.job_id, receipts.c.outcome, receipts.c.error)
        .select_from(items.join(checks, _CURRENT).join(receipts, _SETBACK & _STRIKE))
        .where(items.c.id.in_(ids))
        .order_by(receipts.c.id)
    )
    give_ups: dict[Any, GiveUp] = {}
    for row in tx.execute(struck):
        give_up = give_ups.setdefault(row.id, GiveUp(board, row.key, row.repo, row.commit, row.series, {}))
        give_up.causes[row.job_id] = f"{row.outcome}: {' '.join((row.error or '').split())}"
    tx.execute(sa.update(items).where(items.c.id.in_(ids)).values(announced_at=NOW))
    for give_up in give_ups.values():
        announce_give_up(tx, give_up)


def announce_give_up(tx: Transaction, give_up: GiveUp) -> None:
    """Every give-up passes here once, in the transaction that marks it announced."""
    level = logging.ERROR if give_up.board == MAIN_BOARD else logging.INFO
    tx.after_commit(lambda: log.log(level, "%s", give_up))
    if give_up.board == MAIN_BOARD:
        title = f"Gave up on item {give_up.key} after {LIMIT} strikes"
        cause = "\n".join(f"{job}: {cause:.500}" for job, cause in give_up.causes.items())
        page = item_page(give_up.key)
        alerts.record(tx, [alerts.Alert(GAVE_UP_ALERT, give_up.repo, title, cause, page)])
