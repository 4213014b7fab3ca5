"""Words the alerts, singly or as a digest."""

from collections import Counter
from collections.abc import Sequence

from brakeline.ledger.alerts import Alert, Kind
from brakeline.plugins import installed
from brakeline.settings import settings

DEFAULT_PORT = 8000
QUOTED = 10
"""How many alerts a digest spells out."""

_COUNTED: dict[str, str] = {
    Kind.FAILED: "failed jobs of the pipeline {}",
    Kind.UNSERVED: "times that the queue {} was unserved",
    Kind.UNCONFIRMED: "times that tasks on the queue {} were unconfirmed",
    Kind.OUTAGE: "times that the outage brake held or let go of {}",
    Kind.LINEAGE: "long lineages of {}",
    Kind.OVERDUE: "times that the {} was overdue",
}


def link(page: str) -> str:
    return (settings().public_url or f"http://127.0.0.1:{DEFAULT_PORT}").rstrip("/") + page


def single(alert: Alert) -> tuple[str, str]:
    """A title and a body."""
    return alert.title, f"{alert.cause}\n{link(alert.page)}"


def digest(counts: Counter[tuple[str, str]], quoted: Sequence[Alert]) -> tuple[str, str]:
    counted = _COUNTED | installed().merged("monitoring", "ALERT_KINDS")
    lines = [
        f"{counted.get(kind, '{}').format(subject)}: {count:,}"
        for (kind, subject), count in counts.most_common(QUOTED)
    ]
    for alert in quoted:
        lines += ["", alert.title, f"{' '.join(alert.cause.split()):.200}", link(alert.page)]
    if more := counts.total() - len(quoted):
        lines += ["", f"And {more:,} more: {link('/')}"]
    return f"Brakeline digest: {counts.total():,} alert{'s' * (counts.total() > 1)}", "\n".join(lines)
