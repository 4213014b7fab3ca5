"""`brakeline schedules …`."""

from typing import Any

import typer

import brakeline
from brakeline.cli import text
from brakeline.cli.text import AsJson

schedules = typer.Typer()


def _state(found: dict[str, Any]) -> str:
    holding = {"paused": found["paused"], "no worker": not found["served"], "overdue": found["overdue"]}
    return ", ".join(name for name, holds in holding.items() if holds) or "active"


def _not_run(found: dict[str, Any], outcome: str) -> int:
    return sum(each["count"] for each in found["history"] if each["outcome"] == outcome)


@schedules.callback(invoke_without_command=True)
def list_schedules(context: typer.Context, as_json: AsJson = False) -> None:
    """List the pipelines' schedules, each with its last job and next time; or pause, resume or run one."""
    if context.invoked_subcommand:
        return
    found = brakeline.list_schedules()
    if as_json:
        text.show_json(found)
        return
    rows = [
        (
            *(each["name"], each["timing"], _state(each), each["last_job"], each["last_status"]),
            *(_not_run(each, "skipped"), _not_run(each, "missed")),
            ", ".join(map(text.when, each["next_times"][:2])) or None,
        )
        for each in found
    ]
    header = ("NAME", "WHEN", "STATE", "LAST JOB", "RESULT", "SKIPPED", "MISSED", "NEXT")
    none = "No schedules. One appears here once a worker that has its pipeline has started."
    text.show(*(text.table(header, rows) if rows else [none]))


@schedules.command()
def pause(name: str) -> None:
    """Submit no job for its slots until it is resumed."""
    from brakeline.api import schedules

    schedules.pause(name)
    text.show(f"Paused {name}.")


@schedules.command()
def resume(name: str) -> None:
    """Go on with its next slot."""
    from brakeline.api import schedules

    schedules.resume(name)
    text.show(f"Resumed {name}.")


@schedules.command()
def run(name: str) -> None:
    """Submit its job now, and print the job's id."""
    from brakeline.api import schedules

    text.show(schedules.run(name).id)


def register(app: typer.Typer) -> None:
    app.add_typer(schedules, name="schedules")
