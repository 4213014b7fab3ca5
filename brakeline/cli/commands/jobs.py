"""`brakeline jobs …`."""

import shlex
import sys
import time
from typing import Annotated, Any

import typer

import brakeline
from brakeline.cli import text
from brakeline.cli.text import AsJson
from brakeline.core.policy import TASK_PHASE

_WHICH = "Name the jobs by their ids, or give a group or a filter."

jobs = typer.Typer(help="List, inspect, signal, cancel, retry and rerun jobs.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id, or any of its attempts'.")]
# Hidden only from the list of arguments, where Typer would print its Python type.
JobIds = Annotated[list[str] | None, typer.Argument(metavar="ID", hidden=True)]
Group = Annotated[str | None, typer.Option(metavar="ID", help="A group that `jobs failures` lists.")]
OfPipeline = Annotated[str | None, typer.Option(help="Only this pipeline's.")]
Error = Annotated[str | None, typer.Option(metavar="TEXT", help="Only those whose error holds this.")]
Since = Annotated[str | None, typer.Option(metavar="AGE", help="Only those this recent, such as 2h.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count, and change nothing.")]


def _report(job: "brakeline.Job", as_json: bool) -> None:
    if as_json:
        text.show_json(job.to_dict())
    else:
        text.show(f"{job.id}: {job.status}")


@jobs.command("list")
def list_jobs(
    pipeline: OfPipeline = None,
    status: Annotated[str | None, typer.Option(help="Only those in this state.")] = None,
    children: Annotated[bool, typer.Option("--children", help="Include the children of fan-outs.")] = False,
    limit: int = 50,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    found = brakeline.list_jobs(pipeline=pipeline, status=status, children=children, limit=limit)
    if len(found) == limit:
        print(f"brakeline: these are the newest {limit}; --limit shows more", file=sys.stderr)
    if as_json:
        text.show_json([job.to_dict(detail=False) for job in found])
        return
    rows = [
        (
            job.id,
            job.status,
            job.reason,
            job.pipeline,
            None if job.phase == TASK_PHASE else job.phase,
            job.attempt,
            text.when(job.created_at),
            text.brief(job.error, 60),
        )
        for job in found
    ]
    header = ("ID", "STATUS", "REASON", "PIPELINE", "PHASE", "ATTEMPT", "SUBMITTED", "ERROR")
    text.show(*(text.table(header, rows) if rows else ["No jobs."]))


@jobs.command()
def show(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job with every receipt: why it stopped, or what it waits for."""
    from brakeline.cli.job_text import story

    job = brakeline.get(job_id)
    if as_json:
        text.show_json(job.to_dict())
    else:
        text.show(*story(job))


@jobs.command()
def signal(
    job_id: JobId,
    name: str,
    data: Annotated[str, typer.Argument(metavar="JSON", help="What `ctx.wait_for` returns.")] = "null",
    as_json: AsJson = False,
) -> None:
    """Send a live job a signal. A repeat changes nothing."""
    from brakeline.core import serialization

    job = brakeline.get(job_id).signal(name, serialization.from_json(data, "the signal's data"))
    if job.awaited_signal:
        print(
            f"brakeline: the job keeps that signal, but is waiting for {job.awaited_signal!r}",
            file=sys.stderr,
        )
    _report(job, as_json)


@jobs.command()
def failures(pipeline: OfPipeline = None, since: Since = None, as_json: AsJson = False) -> None:
    """Group the open failures by pipeline, phase, error class and the place that raised."""
    found = brakeline.list_failures(pipeline=pipeline, since=since)
    if as_json:
        text.show_json(found)
        return
    rows = [
        (
            each["id"],
            each["count"],
            each["pipeline"],
            each["phase"],
            text.when(each["first_at"]),
            text.when(each["last_at"]),
            each["example"],
            text.brief(each["error"], 80),
        )
        for each in found
    ]
    header = ("GROUP", "JOBS", "PIPELINE", "PHASE", "FIRST", "LAST", "EXAMPLE", "ERROR")
    text.show(*(text.table(header, rows) if rows else ["No open failures."]))


def _warn_if_unserved(job: "brakeline.Job | None" = None) -> None:
    from brakeline.api import browsing, waiting

    why = job and waiting.unserved(job._row)
    if why or not browsing.served_pipelines():
        hint = f"{why or 'no worker is running'}, so the work waits until one starts"
        print(text.printable(f"brakeline: {hint}"), file=sys.stderr)


def _act(
    action: Any, ids: list[str] | None, dry_run: bool, as_json: bool, from_failed: bool = False, **wanted: Any
) -> None:
    if ids and not ids[1:] and not dry_run and not any(each is not None for each in wanted.values()):
        job = brakeline.get(ids[0])
        _report(job := job.rerun(from_failed) if action == "rerun" else getattr(job, action)(), as_json)
        if action != "cancel":
            _warn_if_unserved(job)
        return
    shown_at = time.monotonic()

    def show_progress(so_far: Any) -> None:
        nonlocal shown_at
        if time.monotonic() > shown_at + 1:
            shown_at = time.monotonic()
            print(
                f"{so_far.done + so_far.at_breaker + so_far.refused:,} of {so_far.matched:,}", file=sys.stderr
            )

    done = brakeline.act_on_jobs(
        action, ids or None, from_failed=from_failed, dry_run=dry_run, on_progress=show_progress, **wanted
    )
    if action != "cancel" and done.done and not dry_run:
        _warn_if_unserved()
    if as_json:
        text.show_json(vars(done))
        return
    text.show(done.summary)
    if done.at_breaker:
        same = [*(ids or ()), *(f"--{name}={value}" for name, value in wanted.items() if value is not None)]
        text.show(f"For those: brakeline jobs rerun --from-failed {shlex.join(same)}")


@jobs.command(epilog=_WHICH)
def cancel(
    ids: JobIds = None,
    group: Group = None,
    pipeline: OfPipeline = None,
    error: Error = None,
    since: Since = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """End jobs and their children, running or not. With --group, also close that group's failures."""
    _act("cancel", ids, dry_run, as_json, group=group, pipeline=pipeline, error=error, since=since)


@jobs.command(epilog=_WHICH)
def retry(
    ids: JobIds = None,
    group: Group = None,
    pipeline: OfPipeline = None,
    error: Error = None,
    since: Since = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Grant failed jobs one more attempt each, within the breaker."""
    _act("retry", ids, dry_run, as_json, group=group, pipeline=pipeline, error=error, since=since)


@jobs.command(epilog=_WHICH)
def rerun(
    ids: JobIds = None,
    group: Group = None,
    pipeline: OfPipeline = None,
    error: Error = None,
    since: Since = None,
    from_failed: Annotated[bool, typer.Option("--from-failed", help="Keep the finished phases.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Make a new job from each ended one."""
    _act(
        "rerun", ids, dry_run, as_json, from_failed, group=group, pipeline=pipeline, error=error, since=since
    )


def register(app: typer.Typer) -> None:
    app.add_typer(jobs, name="jobs")
