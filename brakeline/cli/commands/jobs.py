"""`brakeline jobs …`."""

import sys
from typing import Annotated

import typer

import brakeline
from brakeline.cli import text
from brakeline.cli.text import AsJson
from brakeline.core.policy import TASK_PHASE

jobs = typer.Typer(help="List, inspect, cancel, retry and rerun jobs.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id, or any of its attempts'.")]


def _report(job: "brakeline.Job", as_json: bool) -> None:
    if as_json:
        text.show_json(job.to_dict())
    else:
        text.show(f"{job.id}: {job.status}")


@jobs.command("list")
def list_jobs(
    pipeline: Annotated[str | None, typer.Option(help="Only this pipeline's.")] = None,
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
def cancel(job_id: JobId, as_json: AsJson = False) -> None:
    """End a job and its children, running or not."""
    _report(brakeline.get(job_id).cancel(), as_json)


@jobs.command()
def retry(job_id: JobId, as_json: AsJson = False) -> None:
    """Grant a failed job one more attempt, within the breaker."""
    _report(brakeline.get(job_id).retry(), as_json)


@jobs.command()
def rerun(
    job_id: JobId,
    from_failed: Annotated[bool, typer.Option("--from-failed", help="Keep the finished phases.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a new job from an ended one."""
    _report(brakeline.get(job_id).rerun(from_failed), as_json)


def register(app: typer.Typer) -> None:
    app.add_typer(jobs, name="jobs")
