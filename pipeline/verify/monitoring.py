"""The sweep in `status`, the metrics and the alerts."""

from typing import Any

from brakeline.cli.text import when
from brakeline.ledger.alerts import Alert, Kind
from brakeline.pipeline.verify.api import items, sweeping
from brakeline.pipeline.verify.board_text import tally
from brakeline.pipeline.verify.ledger import rounds, strikes

ALERT_KINDS = {strikes.GAVE_UP_ALERT: "items given up in {}"}
BRAKES = {"three_strikes": strikes.GAVE_UP_ALERT}


def extend_status(status: dict[str, Any]) -> None:
    paused = any(each["paused"] for each in status["pipelines"] if each["name"] == strikes.PIPELINE)
    status["sweep"] = sweeping.heartbeat() | {"paused": paused}
    for worker in status["workers"]:
        worker.setdefault("runners", None)


def overdue(status: dict[str, Any]) -> list[str]:
    """By its heartbeat too, since a tick also counts when its round fails."""
    return ["sweep"] if status["sweep"]["overdue"] else []


def status_line(status: dict[str, Any]) -> str:
    sweep = status["sweep"]
    name = "Sweep (paused)" if sweep["paused"] else "Sweep"
    if sweep["last_at"] is None:
        return f"{name}: no round yet"
    return f"{name}: last round {when(sweep['last_at'])}: {sweep['summary']}{tally(sweep['counts'])}"


def gauges() -> list[tuple[Any, ...]]:
    return [("items", "Items on the sweep's board.", items.count_items(), "state")]


def conditions() -> list[Alert]:
    sweep = rounds.heartbeat(strikes.Board())
    if sweep.overdue:
        cause = "It has missed two rounds, so nothing is being verified. Is `brakeline beat` running?"
        return [Alert(Kind.OVERDUE, "sweep", "The sweep is overdue", cause, "/board")]
    if sweep.condition == rounds.Condition.UNSERVED:  # it queues no check that nobody would take
        title, cause = (
            f"Queue {strikes.PIPELINE} is unserved",
            f"Items are waiting, and {sweep.condition.text}.",
        )
        return [Alert(Kind.UNSERVED, strikes.PIPELINE, title, cause, "/board")]
    return []
