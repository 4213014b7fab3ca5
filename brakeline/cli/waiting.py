"""Runs a job for a command that waits for it, and turns its ending into an exit code."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from brakeline.api.jobs import Job
from brakeline.api.running import run_watching
from brakeline.cli import JOB_FAILED, REFUSED
from brakeline.cli.text import printable
from brakeline.core.states import Reason, Status

INTERRUPTED = 130


@contextmanager
def _progress_bar() -> Iterator[Callable[[Job], None]]:
    if not sys.stderr.isatty():
        yield lambda _job: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    # No refresh thread and no redirected streams, because the worker is forked while this is showing.
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("starting", total=None)

        def draw(job: Job) -> None:
            done, total = job.progress or (0, None)
            bar.tasks[0].total = total
            bar.update(task, description=f"{job.pipeline}: {job.phase}", completed=done, refresh=True)

        yield draw


@contextmanager
def cancelling_on_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, which is how a CI system cancels a step."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt as error:
        fate = getattr(error, "__notes__", None)
        print(
            printable(f"brakeline: interrupted{f'; {fate[0]}' if fate else ', so the job was cancelled'}"),
            file=sys.stderr,
        )
        raise typer.Exit(INTERRUPTED) from None


def _was_refused(job: Job) -> bool:
    if job.reason == Reason.CHILD_FAILED:
        return any(_was_refused(child) for child in job.children if child.status == Status.FAILED)
    return job.reason == Reason.REFUSED


def exit_unless_succeeded(job: Job) -> Job:
    if job.status == Status.SUCCEEDED:
        return job
    print(printable(f"brakeline: {job.id} {job.status} ({job.reason}): {job.error}"), file=sys.stderr)
    print(printable(f"See its receipts with: brakeline jobs show {job.id}"), file=sys.stderr)
    raise typer.Exit(REFUSED if _was_refused(job) else JOB_FAILED)


def run_to_end(pipeline: str, payload: Any, **options: Any) -> Job:
    with cancelling_on_interrupt(), _progress_bar() as draw:
        return run_watching(pipeline, payload, draw, **options)


def _is_no_refusal(record: logging.LogRecord) -> bool:
    return getattr(record, "reason", None) != Reason.REFUSED


def run_with_progress(pipeline: str, payload: Any, **options: Any) -> Job:
    """The job, once it has succeeded. Any other ending is reported, and ends the command."""
    # The worker that this command brings inherits the filter, so a mistyped path or ref is told once.
    logging.getLogger("brakeline.ledger.endings").addFilter(_is_no_refusal)
    return exit_unless_succeeded(run_to_end(pipeline, payload, **options))
