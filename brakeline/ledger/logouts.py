"""The dashboard's logins that were ended before their time, so that every web server refuses them."""

from sqlalchemy import delete

from brakeline.ledger import facts
from brakeline.ledger.database import NOW, reading, transaction
from brakeline.ledger.tables import facts as table

_PREFIX = "logged out:"


def record(login_id: str, lasts: float) -> None:
    """Forgets those that are older than any login `lasts`."""
    with transaction() as tx:
        tx.execute(delete(table).where(table.c.name.startswith(_PREFIX), table.c.noted_at < NOW - lasts))
        facts.note(tx, _PREFIX + login_id)


def has(login_id: str) -> bool:
    with reading() as tx:
        return facts.read(tx, _PREFIX + login_id) is not None
