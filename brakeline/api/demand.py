"""How much work each queue has for its workers."""

from brakeline.ledger import ready
from brakeline.ledger.database import reading


def by_queue() -> dict[str, ready.Demand]:
    with reading() as tx:
        return ready.by_queue(tx)
