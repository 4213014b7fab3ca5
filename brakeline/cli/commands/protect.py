"""`brakeline doctor` and `hand-back`, which load a team's own Celery app."""

from typing import Annotated

import typer

from brakeline.cli.text import AsJson, show, show_json, table

App = Annotated[str, typer.Option("--app", "-A", help="The Celery app, as for `celery -A`.")]


def _lines(title: str, findings: list[dict[str, str]]) -> list[str]:
    rows = table(("RISK", "IN PLAIN CELERY", "PROTECTED"), [list(each.values()) for each in findings])
    return [title, *(f"  {row}" for row in rows), ""]


def doctor(app: App, as_json: AsJson = False) -> None:
    """List, task by task, what can loop, hang, be lost or run twice, and what `protect` changes."""
    from brakeline.tasks.protect.doctor import examine, load_app

    found = examine(load_app(app))
    if as_json:
        show_json(found)
        return
    show(*_lines("Every task", found["every_task"]))
    for task in found["tasks"]:
        show(*_lines(f"{task['name']} ({'' if task['protected'] else 'not '}protected)", task["findings"]))


def hand_back(app: App) -> None:
    """Publish the messages that the ledger holds for an app's tasks. Run it after removing `protect`."""
    from brakeline.tasks.protect import dispatcher
    from brakeline.tasks.protect.doctor import load_app

    show(f"Messages handed back to the broker: {dispatcher.hand_back(load_app(app)):,}")


def register(app: typer.Typer) -> None:
    for command in (doctor, hand_back):
        app.command()(command)
