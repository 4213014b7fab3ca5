"""The alert round: notice what is stuck, then turn unsent alerts into jobs.

No alert comes from these jobs, and at most `SINGLES` messages and one digest go out in a window.
"""

import json
from collections import Counter

from brakeline import submission
from brakeline.core import ids, policy
from brakeline.ledger import NewJob, alerts, backlog, create_derived, worker_registry
from brakeline.ledger.alerts import Alert, Kind
from brakeline.ledger.database import Transaction, reading, transaction
from brakeline.maintenance import alert_delivery, digests, schedules
from brakeline.maintenance.pipelines import alerting
from brakeline.settings import loaded_plugins, settings

SINGLES = 5
WINDOW_ROUNDS = 20
GRACE_ROUNDS = 4  # so that restarting a worker or beat is no news
_AT_MOST = 10_000  # alerts in one digest; the rest wait for the next


def one_round() -> list[str]:
    """Returns the ids of the jobs that it made."""
    holding, sending = _conditions(), submission.policy_of(alerting.name)
    with transaction() as tx:
        tx.lock("alerts")
        alerts.keep_standing(tx, holding)
        # A job for each destination, so that a retry for one repeats nothing at the others.
        new = [
            NewJob(
                ids.fresh(alerting.name),
                sending,
                json.dumps({"destination": number, "title": title, "body": body}),
                submission.HIGHEST_PRIORITY,
            )
            for title, body in _messages(tx)
            for number in range(1, len(alert_delivery.destinations()) + 1)
        ]
        create_derived(tx, new)
    return [job.id for job in new]


def _conditions() -> list[Alert]:
    with reading() as tx:
        groups, workers, paused = backlog.survey(tx), worker_registry.alive(tx), worker_registry.paused(tx)
    holding = [
        Alert(
            Kind.UNSERVED,
            chosen.queue,
            f"Queue {chosen.queue} is unserved",
            f"Jobs are waiting, and {backlog.unserved_text(group.pipeline, group.phase, group.machine)}.",
        )
        for group in groups
        if (chosen := policy.load(group.policy)).alert
        and group.pipeline not in paused
        and not group.served_by(workers)
    ]
    cause = "Its last slot has had no job. Is `brakeline beat` running, and a worker that has its pipeline?"
    holding += [
        Alert(Kind.OVERDUE, f"schedule {name}", f"The schedule {name} is overdue", cause, "/schedules")
        for name in schedules.overdue()
    ]
    return holding + [
        alert for found in loaded_plugins().hooks("monitoring", "conditions") for alert in found()
    ]


def _messages(tx: Transaction) -> list[tuple[str, str]]:
    every = settings().alert_seconds
    singles, digested = alerts.posted_within(tx, WINDOW_ROUNDS * every)
    room = SINGLES - singles
    unsent = alerts.unsent(tx, GRACE_ROUNDS * every, room + 1 if digested else _AT_MOST)
    as_digest = len(unsent) > room
    if not unsent or (as_digest and digested):
        return []
    alerts.mark_posted(tx, [each.id for each in unsent], as_digest)
    if not as_digest:
        return [digests.single(alerts.read(tx, each.id)) for each in unsent]
    # The rarer kinds lead, so that a flood of failures cannot hide them.
    quoted = sorted(unsent, key=lambda each: each.kind == Kind.FAILED)[: digests.QUOTED]
    counts = Counter((each.kind, each.subject) for each in unsent)
    return [digests.digest(counts, [alerts.read(tx, each.id) for each in quoted])]
