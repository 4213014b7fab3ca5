"""The installation as a whole: its status, pauses and schema."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from brakeline import beat_schedule, ledger, submission
from brakeline.api import waiting
from brakeline.api.jobs import moment
from brakeline.core import policy
from brakeline.core.states import LIVE, Status
from brakeline.ledger import backlog, database, facts, outages, queries, ticks, worker_registry
from brakeline.maintenance import schedules
from brakeline.settings import loaded_plugins, settings

migrate = database.migrate


def pause(pipeline: str) -> None:
    """Start no more of this pipeline's phases, on any worker. Running ones finish, and nothing expires."""
    ledger.set_paused(submission.policy_of(pipeline), True)


def resume(pipeline: str) -> None:
    ledger.set_paused(submission.policy_of(pipeline), False)


def lift(pipeline: str) -> list[str]:
    """Lift the outage brake from a pipeline's phases, and return those that it held."""
    return ledger.lift(submission.policy_of(pipeline).pipeline)


def _iso(seconds: float | None) -> str | None:
    return found.isoformat() if (found := moment(seconds)) else None


def overdue(found: dict[str, Any]) -> list[str]:
    """The periodic entries that a `status()` shows to have missed a round."""
    names = {each["name"] for each in found["periodic"] if each["overdue"]}
    names |= {f"schedule {name}" for name in found["overdue_schedules"]}
    return sorted(names.union(*(late(found) for late in loaded_plugins().hooks("monitoring", "overdue"))))


def _periodic(now: float, latest: dict[str, ticks.Tick]) -> list[dict[str, Any]]:
    return [
        {
            "name": entry.name,
            "every": entry.every,
            "last_at": _iso(tick.last_at) if tick else None,
            "next_at": _iso(tick.next_at) if tick else None,
            "overdue": tick is not None and now > tick.next_at + entry.tick_seconds,
        }
        for entry in beat_schedule.entries()
        for tick in [latest.get(entry.name)]
    ]


def _protected(workers: list[worker_registry.Worker], plain: dict[str, str]) -> dict[str, Any]:
    """`plain` holds the plain workers that were last seen on each of the protected workers' queues."""
    modes = {mode for each in workers if each.protected for mode in each.abilities["protect"]}
    names = sorted({name for each in plain.values() for name in json.loads(each)})
    return {
        "plain_workers": names,
        "everywhere_is_due": bool("enforcing" in modes and plain and not names),
        "everywhere_is_unsafe": bool("everywhere" in modes and names),
    }


class Backlog(NamedTuple):
    """The part of a status that reads every live job."""

    counts: dict[tuple[str, Status], int]
    due: list[backlog.Group]
    later: list[tuple[policy.Policy, str, str | None, str | None, int]]
    oldest: dict[str, Any] | None


def count_backlog() -> Backlog:
    with database.reading() as tx:
        now, groups = tx.now(), backlog.survey(tx)
        first = min(groups, key=lambda group: group.oldest_due_at, default=None)
        oldest = first and {
            "id": queries.longest_waiting(tx, first.pipeline, first.oldest_due_at),
            "seconds": round(now - first.oldest_due_at, 1),
        }
        return Backlog(queries.live_counts(tx), groups, backlog.not_yet_due(tx), oldest or None)


def status(counted: Backlog | None = None) -> dict[str, Any]:
    """Workers, queues and periodic entries, as plain JSON."""
    counts, groups, later, oldest = counted or count_backlog()
    with database.reading() as tx:
        now, workers, paused = tx.now(), worker_registry.alive(tx), worker_registry.paused(tx)
        unhealthy, latest, held = worker_registry.unhealthy(tx), ticks.latest(tx), outages.held(tx)
        cut_off = worker_registry.without_broker(tx, workers)
        plain = facts.under(tx, facts.PLAIN_WORKERS, within=90)
    depths: Counter[str] = Counter()
    unserved: Counter[tuple[str, str]] = Counter()
    for group in groups:
        queue = policy.load(group.policy).queue
        depths[queue] += group.count
        if not group.served_by(workers):
            unserved[queue, backlog.unserved_text(group.pipeline, group.phase, group.machine)] += group.count
    due = unserved.copy()
    for rules, phase, owner, machine, count in later:
        if not any(each.can_run(rules.pipeline, phase, owner, machine) for each in workers):
            unserved[rules.queue, backlog.unserved_text(rules.pipeline, phase, machine)] += count
    unhealthy += [replace(each, problem="it cannot reach its app's broker") for each in cut_off]
    all_cut_off = cut_off and cut_off == [each for each in workers if each.protected]
    found = {
        "mode": "embedded" if settings().embedded else "cluster",
        "home": str(settings().home),
        "broker_up": False if all_cut_off else waiting.broker_is_up(),
        "workers": [
            {name: getattr(each, name) for name in ("name", "machine", "concurrency", "draining")}
            | {"one_shot": each.temporary, "pipelines": sorted(each.serves), **each.abilities}
            for each in workers
        ],
        "unhealthy_workers": [
            {"name": each.name, "machine": each.machine, "why": each.problem} for each in unhealthy
        ],
        "pipelines": [
            {"name": name, "paused": name in paused}
            | {state.value: counts.get((name, state), 0) for state in LIVE}
            for name in sorted({*paused, *(pipeline for pipeline, _ in counts)})
        ],
        "queues": [{"name": name, "depth": depth} for name, depth in sorted(depths.items())],
        "oldest_waiting": oldest,
        "unserved": [
            {"queue": queue, "jobs": count, "due": due[queue, why], "why": why}
            for (queue, why), count in sorted(unserved.items())
        ],
        "held": [
            {"pipeline": each.pipeline, "phase": each.phase, "error": each.error, "since": _iso(each.since)}
            | {"gives_up_at": _iso(each.since + each.give_up_after)}
            for each in held
        ],
        "protected": _protected(workers, plain),
        "periodic": _periodic(now, latest),
        "overdue_schedules": schedules.overdue(),
        "drill": {"last_passed_at": _iso(latest["drill"].last_at) if "drill" in latest else None},
    }
    for extend in loaded_plugins().hooks("monitoring", "extend_status"):
        extend(found)
    return found
