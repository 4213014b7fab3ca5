"""The board: items that were marked finished, and what their checks found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from brakeline import submission
from brakeline.api.jobs import Receipt, get, moment, plain
from brakeline.core import bounds
from brakeline.core.states import Outcome, Status
from brakeline.errors import InvalidInput, NotFound, Refuse
from brakeline.pipeline.repos import default_branch
from brakeline.pipeline.repos.git.locations import checked_ref, is_local
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.repos.settings import repos_settings
from brakeline.pipeline.verify.ledger import items, rounds
from brakeline.pipeline.verify.ledger.strikes import PIPELINE, Board, Hold
from brakeline.settings import settings

_LONGEST_KEY = 200
_STATES = {None: None, "done": False, "verified": True}


@dataclass(frozen=True)
class Step:
    command: str
    exit_code: int | None
    """None if it has not exited by itself."""
    seconds: float | None


@dataclass(frozen=True)
class Check:
    """One run of the `verify` pipeline on an item."""

    job_id: str
    commit: str
    series: int
    """Goes up at each release or new commit. Only the item's current series holds it."""
    status: Status
    outcome: Outcome
    reason: str | None
    started_at: datetime
    finished_at: datetime | None
    steps: list[Step]
    receipts: list[Receipt]

    @staticmethod
    def _of(row: items.Row, receipts: list[Receipt]) -> Check:
        last = receipts[-1] if row.ended_at is not None and receipts else None
        return Check(
            row.job_id,
            row.commit,
            row.series,
            Status(row.status),
            last.outcome if last else Outcome.RUNNING,
            last.error if last else None,
            datetime.fromtimestamp(row.created_at, UTC),
            moment(row.ended_at),
            [Step(**step) for step in row.steps or []],
            receipts,
        )

    @property
    def is_strike(self) -> bool:
        return self.status == Status.FAILED

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=plain) | {"is_strike": self.is_strike}


@dataclass(frozen=True)
class Item:
    """An item as it stood when it was read. Its checks are read when first used."""

    key: str
    repo: str
    commit: str
    state: Literal["done", "verified"]
    strikes: int
    hold: Hold | None
    held_until: datetime | None
    """The end of a cooldown. The other holds end with the check, or with a release."""
    reason: str | None
    """Why its last check did not pass."""
    series: int
    done_at: datetime
    verified_at: datetime | None
    _id: int

    @staticmethod
    def _of(row: items.Row) -> Item:
        return Item(
            row.key,
            row.repo,
            row.commit,
            "done" if row.verified_at is None else "verified",
            row.strikes,
            Hold(row.hold) if row.hold else None,
            moment(row.rests_until) if row.hold == Hold.COOLDOWN else None,
            row.cause,
            row.series,
            datetime.fromtimestamp(row.done_at, UTC),
            moment(row.verified_at),
            row.id,
        )

    @cached_property
    def checks(self) -> list[Check]:
        """Its whole history, oldest first."""
        started, theirs = items.history(self._id)
        receipts = defaultdict(list)
        for receipt in theirs:
            receipts[receipt.job_id].append(Receipt._of(receipt))
        return [Check._of(row, receipts[row.job_id]) for row in started]

    def to_dict(self, detail: bool = True) -> dict[str, Any]:
        """Plain JSON. Without `detail`, nothing more is read from the ledger."""
        own = plain((each.name, getattr(self, each.name)) for each in fields(self) if each.name != "_id")
        if detail:
            own |= {"why": why_item(self), "seen": items.seen_as(self)}
            own["checks"] = [check.to_dict() for check in self.checks]
        return own


def _checked(name: str, what: str = "an item's key") -> str:
    if not (isinstance(name, str) and 0 < len(name.strip()) <= _LONGEST_KEY and name.strip().isprintable()):
        raise InvalidInput(
            f"{what} is 1 to {_LONGEST_KEY} printable characters, not {name!r:.{_LONGEST_KEY}}"
        )
    return name.strip()


def _repo_name(repo: str | None) -> str | None:
    return None if repo is None else _checked(repo, "a repository's name")


def _pin(repository: Repository, ref: str | None) -> str:
    if ref is None:
        return default_branch.head(repository, repository.open())
    if repository.credential and len(ref) in (40, 64) and not ref.strip("0123456789abcdef"):
        try:
            repos_settings().credential_named(repository.credential)
        except InvalidInput:  # only the workers hold it, so the check will be the first to look
            return ref
    return repository.open(checked_ref(ref)).resolve(ref)


def mark_done(key: str, repo: str, ref: str | None = None, *, board: Board | None = None) -> Item:
    """Put an item on the board at `ref` of a registered repository: by default, its default branch's head.

    A new commit gives three new strikes. The commit that it already has changes nothing.
    """
    return _mark_done(key, repo, ref, board or Board())


def _mark_done(key: str, repo: str, ref: str | None, board: Board, seen: str | None = None) -> Item:
    key, found = _checked(key), repositories.get(_checked(repo, "a repository's name"))
    try:
        commit = _pin(Repository.named(found.name), ref)
    except Refuse as error:
        raise InvalidInput(str(error)) from None
    machine = settings().machine if is_local(found.location) and not settings().embedded else None
    items.mark_done(board, key, found.name, commit, machine, seen)
    return get_item(key, board=board)


def get_item(key: str, *, board: Board | None = None) -> Item:
    """Raises `NotFound`."""
    for row in items.read(board or Board(), key=_checked(key)):
        return Item._of(row)
    raise NotFound(f"there is no item {key!r}; `brakeline item list` shows the board")


def list_items(
    *,
    repo: str | None = None,
    state: str | None = None,
    hold: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    search: str = "",
    newest_first: bool = False,
    board: Board | None = None,
) -> list[Item]:
    """Oldest first, which is the order of the sweep. `search` is a part of a key."""
    if state not in _STATES:
        raise InvalidInput(f"there is no state {state!r}; use one of: done, verified")
    if hold is not None and hold not in set(Hold):
        raise InvalidInput(f"there is no hold {hold!r}; use one of: {', '.join(Hold)}")
    found = items.read(
        board or Board(),
        repo=_repo_name(repo),
        verified=_STATES[state],
        hold=hold,
        search=search.strip() and _checked(search, "a search"),
        newest_first=newest_first,
        limit=None if limit is None else bounds.count("limit", limit, 1, 10**9),
        offset=bounds.count("offset", offset, 0, 10**9),
    )
    if not found and repo is not None and not items.read(board or Board(), repo=_repo_name(repo), limit=1):
        repositories.get(repo)  # a misspelt name is refused; a removed one's items can still be named
    return [Item._of(row) for row in found]


def count_items(*, repo: str | None = None, board: Board | None = None) -> dict[str, int]:
    """How many are `ready`, `running`, in `cooldown`, `gave_up` and `verified`."""
    return items.count(board or Board(), _repo_name(repo))


def release_items(
    key: str | None = None, *, repo: str | None = None, board: Board | None = None
) -> list[str]:
    """Give one item, or all of a repository's, three new strikes. Returns their keys. Verified ones stay."""
    if (key is None) == (repo is None):
        raise InvalidInput("name either one item or one repository to release")
    if key is not None:
        return items.release(board or Board(), key=get_item(key, board=board).key)
    list_items(repo=repo, limit=1, board=board)
    return items.release(board or Board(), repo=_repo_name(repo))


@contextmanager
def _explaining_a_change(key: str, not_done: str) -> Iterator[None]:
    try:
        yield
    except items.Changed as change:
        raise InvalidInput(f"{change}, and was not {not_done}. {why_item(get_item(key))}") from None


def release_as_seen(key: str, seen: str | None) -> None:
    """Refuses an item that is no longer as it was shown."""
    with _explaining_a_change(key, "released"):
        items.release(Board(), key=get_item(key).key, seen=seen)


def move_as_seen(item: Item, ref: str, seen: str) -> Item:
    """`mark_done`, with the same refusal."""
    with _explaining_a_change(item.key, "moved"):
        return _mark_done(item.key, item.repo, ref, Board(), seen)


def sweep_obstacle() -> str | None:
    """What keeps the sweep from starting any check now."""
    if condition := rounds.obstacle(submission.policy_of(PIPELINE)):
        return condition.text
    return (
        "it has missed two rounds, so `brakeline beat` may be down"
        if rounds.heartbeat(Board()).overdue
        else None
    )


def why_item(item: Item) -> str:
    """Why the sweep is not checking it."""
    if item.state == "verified":
        return "Its check passed."
    if item.hold == Hold.COOLDOWN:
        return f"It rests after its last check, until {item.held_until:%Y-%m-%d %H:%M:%S} UTC."
    if item.hold == Hold.GAVE_UP:
        return (
            f"The sweep gave up after {item.strikes} strikes. Release it to check the same commit again, "
            "or mark it done at a newer one."
        )
    if item.hold == Hold.RUNNING:
        waits = (job_id := items.live_check(item._id)) and get(job_id).waiting_for
        return f"Its check is waiting for {waits}." if waits else "It is held until its check ends."
    why = sweep_obstacle()
    return f"The sweep cannot start its check: {why}." if why else "It is waiting for the sweep."
