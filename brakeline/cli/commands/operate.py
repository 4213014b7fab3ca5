"""`brakeline status`, `migrate`, `pause`, `resume` and `lift`."""

from typing import Any

import typer

import brakeline
from brakeline.cli.text import AsJson, brief, show, show_json, table, when

_UNSAFE = "everywhere=True is set, but these workers are not protected, so nothing is sent again: {}"
_DUE = "Every worker on the protected queues is protected, so everywhere=True looks due."
_OF_ANY_WORKER = {"name", "machine", "concurrency", "one_shot", "draining", "pipelines"}


def _problems(found: dict[str, Any]) -> list[str]:
    from brakeline.api.operations import overdue

    protected = found["protected"]
    return [
        *(["the broker is unreachable; jobs wait in the ledger"] if found["broker_up"] is False else []),
        *(
            [_UNSAFE.format(", ".join(protected["plain_workers"]))]
            if protected["everywhere_is_unsafe"]
            else []
        ),
        *(f"worker {each['name']} cannot run phases: {each['why']}" for each in found["unhealthy_workers"]),
        *(f"queue {each['queue']} has {each['jobs']} unserved: {each['why']}" for each in found["unserved"]),
        *(
            f"the outage brake has held {each['pipeline']}, phase {each['phase']}, "
            f"since {when(each['since'])}: {brief(each['error'], 200)}"
            for each in found["held"]
        ),
        *(f"{name} is overdue; is beat running?" for name in overdue(found)),
    ]


def _sections(found: dict[str, Any]) -> list[list[str]]:
    from brakeline.settings import loaded_plugins

    abilities = sorted({name for each in found["workers"] for name in each} - _OF_ANY_WORKER)
    workers = [
        (
            each["name"],
            each["concurrency"],
            "stopping" if each["draining"] else "up",
            *(", ".join(each.get(name) or ()) or None for name in abilities),
            brief(
                ", ".join(
                    name for name in each["pipelines"] if name.rpartition(".")[0] not in each["pipelines"]
                ),
                200,
            ),
        )
        for each in found["workers"]
    ]
    pipelines = [
        (
            each["name"] + (" (paused)" if each["paused"] else ""),
            each["queued"],
            each["running"],
            each["waiting"],
        )
        for each in found["pipelines"]
    ]
    queues = [(each["name"], each["depth"]) for each in found["queues"]]
    periodic = [(each["name"], f"{each['every']} s", when(each["last_at"])) for each in found["periodic"]]
    oldest, drilled = found["oldest_waiting"], found["drill"]["last_passed_at"]
    return [
        [f"{found['mode']}, with its home in {found['home']}"],
        [f"! {problem}" for problem in _problems(found)],
        table(("WORKER", "SLOTS", "STATE", *map(str.upper, abilities), "PIPELINES"), workers)
        if workers
        else ["No live workers."],
        table(("PIPELINE", "QUEUED", "RUNNING", "WAITING"), pipelines) if pipelines else ["No live jobs."],
        table(("QUEUE", "DEPTH"), queues) if queues else [],
        [f"Oldest waiting job: {oldest['id']}, due for {oldest['seconds']:.0f} s"] if oldest else [],
        [_DUE] if found["protected"]["everywhere_is_due"] else [],
        table(("PERIODIC ENTRY", "EVERY", "LAST TICK"), periodic),
        [
            *(line(found) for line in loaded_plugins().hooks("monitoring", "status_line")),
            f"Drill: last passed {when(drilled)}" if drilled else "Drill: never passed",
        ],
    ]


def status(as_json: AsJson = False) -> None:
    """Show workers, queues, periodic entries, and whatever is stuck."""
    from brakeline.api import operations

    found = operations.status()
    if as_json:
        show_json(found)
    else:
        show("\n\n".join("\n".join(section) for section in _sections(found) if section))


def migrate() -> None:
    """Create or upgrade the ledger's tables."""
    from brakeline.api import operations

    show(f"The ledger is at revision {operations.migrate()}.")


def pause(pipeline: str) -> None:
    """Start no more phases of a pipeline, on any worker."""
    brakeline.pause(pipeline)
    show(f"{pipeline} is paused.")


def resume(pipeline: str) -> None:
    """Undo a pause."""
    brakeline.resume(pipeline)
    show(f"{pipeline} is resumed.")


def lift(pipeline: str) -> None:
    """Lift the outage brake from a pipeline."""
    phases = brakeline.lift(pipeline)
    show(f"Lifted from {pipeline}: {', '.join(phases)}." if phases else f"No phase of {pipeline} is held.")


def register(app: typer.Typer) -> None:
    for command in (status, migrate, pause, resume, lift):
        app.command()(command)
