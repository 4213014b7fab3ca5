"""`brakeline submit`."""

import json
import sys
from datetime import datetime
from typing import Annotated, Any

import typer

from brakeline import plugins
from brakeline.cli.text import show, show_json
from brakeline.errors import InvalidInput


def _payload(text: str) -> Any:
    import webencodings

    from brakeline.core import serialization

    if text == "-":
        limit = 8 * serialization.PAYLOAD_BYTES  # room for indentation and wide encodings
        content = sys.stdin.buffer.read(limit + 1)
        if len(content) > limit:
            raise InvalidInput(
                f"the payload is over the limit of {serialization.PAYLOAD_BYTES // serialization.MIB} MiB"
            )
    try:
        return json.loads(webencodings.decode(content, "utf-8", "strict")[0] if text == "-" else text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the payload is not valid JSON: {error}") from None


def _start_time(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text).astimezone() if text else None
    except (ValueError, OverflowError):
        raise InvalidInput(f"--run-at is {text!r}; write it as 2030-01-31T09:00+01:00") from None


def submit(
    pipeline: str,
    payload: Annotated[
        str, typer.Argument(metavar="JSON", help="The payload, or - for standard input.")
    ] = "{}",
    job_id: Annotated[
        str | None, typer.Option("--id", help="A known id returns the job that exists.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait, bringing a worker if needed; print the result.")
    ] = False,
    priority: Annotated[int, typer.Option(help="0 to 9; higher runs first.")] = 0,
    run_at: Annotated[
        str | None, typer.Option(help="An ISO 8601 start time; local without an offset.")
    ] = None,
    supersede: Annotated[
        str | None, typer.Option(metavar="KEY", help="Cancel live jobs with this key.")
    ] = None,
    partition: Annotated[str | None, typer.Option(help="Such as a tenant. Partitions take turns.")] = None,
    start_within: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Expire unless it has started by then.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole job.")] = False,
) -> None:
    """Submit a job and print its id."""
    for check in plugins.installed().hooks("commands", "before_submit"):
        check(pipeline)

    from brakeline.api import submitting
    from brakeline.cli import waiting

    start = waiting.run_to_end if wait else submitting.submit
    options: dict[str, Any] = {"priority": priority, "run_at": _start_time(run_at), "supersede": supersede}
    options |= {"partition": partition, "start_within": start_within}
    job = start(pipeline, _payload(payload), job_id=job_id, **options)
    if as_json:
        show_json(job.to_dict())
    if wait:
        waiting.exit_unless_succeeded(job)
    if not as_json:
        show(json.dumps(job.result, indent=2) if wait else job.id)


def register(app: typer.Typer) -> None:
    app.command()(submit)
