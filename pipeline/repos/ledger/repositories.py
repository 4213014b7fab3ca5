"""The registry of repositories: where each is, and how it is to be scanned and checked."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from brakeline.errors import InvalidInput, NotFound
from brakeline.ledger import facts
from brakeline.ledger.database import NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.tables import jobs
from brakeline.pipeline.repos.tables import repositories as table

_LOCATION = "location of "  # before a repository's name
_DAY = 86_400
# Half a day early, so that a scan that ended at 02:10 is due again at 02:00, and so is one caught up late.
_DUE_AFTER = {"daily": 0.5 * _DAY, "weekly": 6.5 * _DAY, "monthly": 29.5 * _DAY}
FREQUENCIES = (*_DUE_AFTER, "on-demand")
NIGHTLY = "nightly:"
"""With a repository's name after it, the key of its nightly scans."""


@dataclass(frozen=True)
class Repo:
    """A registered repository."""

    name: str
    location: str
    """A git URL, or an absolute path."""
    credential: str | None = None
    """The name of a token or key that the workers hold."""
    require_sandbox: bool = False
    priority: int = 0
    frequency: str = "on-demand"
    groups: list[str] = field(default_factory=list)
    excludes: list[str] = field(default_factory=list)
    enabled: bool = True
    scanned_at: float | None = None
    """In seconds since the epoch."""
    reviews: bool = True
    """Whether its pull requests are reviewed without a person running the command."""

    @property
    def watched(self) -> bool:
        return self.enabled and self.reviews


def _note_location(tx: Transaction, name: str, location: str) -> None:
    if facts.read(tx, _LOCATION + name) != location:
        facts.note(tx, _LOCATION + name, location)


def located_since() -> dict[str, float]:
    """From when each name has stood for its present location, where that is known."""
    with reading() as tx:
        return facts.times(tx, _LOCATION)


def add(repo: Repo) -> Repo:
    """Adding the very same repository again changes nothing, so a set-up script can run twice."""
    with transaction() as tx:
        new = upsert(tx, table).values(asdict(repo)).on_conflict_do_nothing()
        if tx.execute(new.returning(table.c.name)).first():
            _note_location(tx, repo.name, repo.location)
    stored = get(repo.name)
    if replace(stored, scanned_at=repo.scanned_at) != repo:
        raise InvalidInput(
            f"a repository named {repo.name!r} is already registered; change it with `brakeline repo set`"
        )
    return stored


def update(name: str, changes: Mapping[str, Any]) -> Repo:
    if changes:
        with transaction() as tx:
            tx.execute(sa.update(table).where(table.c.name == name).values(dict(changes)))
            if "location" in changes:
                _note_location(tx, name, changes["location"])
    return get(name)


def remove(name: str) -> None:
    with transaction() as tx:
        removed = tx.execute(sa.delete(table).where(table.c.name == name)).rowcount
    if not removed:
        raise _unknown(name)


def find(name: str) -> Repo | None:
    return next(iter(_select(sa.select(table).where(table.c.name == name))), None)


def get(name: str) -> Repo:
    found = find(name)
    if found is None:
        raise _unknown(name)
    return found


def every() -> list[Repo]:
    return sorted(_select(sa.select(table)), key=lambda repo: repo.name)


def in_group(group: str) -> list[Repo]:
    """The group's enabled repositories."""
    repos = every()
    members = [repo for repo in repos if group in repo.groups]
    if not members:
        groups = sorted({name for repo in repos for name in repo.groups})
        raise NotFound(f"no repository is in a group named {group!r}; the groups are: {_some(groups)}")
    if not any(repo.enabled for repo in members):
        raise InvalidInput(f"every repository in the group {group!r} is disabled")
    return [repo for repo in members if repo.enabled]


def due(most: int) -> list[Repo]:
    """Those whose scan is due: by priority, and then the longest without a turn.

    An earlier night's job is a turn however it ended, or repositories that always fail would keep the
    first places for ever. While that job is live, as under a pause, its repository gets no other.
    """
    earlier = (jobs.c.supersede_key == NIGHTLY + table.c.name, jobs.c.created_at < NOW - _DUE_AFTER["daily"])
    tried = sa.select(sa.func.max(jobs.c.created_at)).where(*earlier).scalar_subquery()
    still_live = sa.exists().where(*earlier, jobs.c.ended_at.is_(None))
    scanned = sa.func.coalesce(table.c.scanned_at, 0)
    waited = NOW - scanned
    is_due = sa.or_(*((table.c.frequency == name) & (waited >= after) for name, after in _DUE_AFTER.items()))
    order = (table.c.priority.desc(), sa.case((tried > scanned, tried), else_=scanned), table.c.name)
    return _select(sa.select(table).where(table.c.enabled, is_due, ~still_live).order_by(*order).limit(most))


def mark_scanned(names: Collection[str]) -> None:
    for name in names:
        with transaction() as tx:
            tx.execute(sa.update(table).where(table.c.name == name).values(scanned_at=NOW))


def _select(query: sa.Executable) -> list[Repo]:
    with reading() as tx:
        return [Repo(**row) for row in tx.execute(query).mappings()]


def _unknown(name: str) -> NotFound:
    names = _some([repo.name for repo in every()])
    return NotFound(f"no repository is registered as {name!r}; the registered ones are: {names}")


def _some(names: list[str]) -> str:
    return ", ".join(names[:20]) + ", …" * (len(names) > 20) or "none"
