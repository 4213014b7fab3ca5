"""`brakeline worker`, `beat`, `web`, `flower` and `up`: the processes that stay."""

import logging
import os
import sys
from typing import Annotated

import typer

from brakeline import distribution
from brakeline.errors import InvalidInput

log = logging.getLogger(__name__)

WEB_PORT, FLOWER_PORT = 8000, 5555
LOOPBACK = "127.0.0.1"

Concurrency = Annotated[int | None, typer.Option(min=1, max=1000, help="How many phases run at once.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]
Host = Annotated[
    str, typer.Option(help="The address to listen on. Any but loopback needs BRAKELINE_API_TOKEN.")
]


def worker(
    concurrency: Concurrency = None,
    queues: Annotated[str | None, typer.Option(help="Comma-separated; by default, every pipeline's.")] = None,
    skip_queues: Annotated[str | None, typer.Option(help="Comma-separated; left to other workers.")] = None,
    name: Annotated[str | None, typer.Option(help="What receipts and Flower call it.")] = None,
) -> None:
    """Run phases until stopped. SIGTERM lets the running ones finish."""
    from brakeline.tasks.celery_app import app
    from brakeline.tasks.worker import worker_state

    wanted, skipped = (
        [queue.strip() for queue in (given or "").split(",") if queue.strip()]
        for given in (queues, skip_queues)
    )
    if skipped:
        wanted = worker_state.queues_without(wanted, skipped)
    node = app().Worker(hostname=name, concurrency=concurrency, queues=wanted)
    node.start()
    raise typer.Exit(node.exitcode or 0)


def beat() -> None:
    """Drive the schedules, and send the periodic ticks. A second beat does no harm."""
    from brakeline.tasks.celery_app import app

    app().log.setup()
    log.info("beat is ticking: %s", ", ".join(app().conf.beat_schedule))
    app().Beat(quiet=True, redirect_stdouts=False).run()


def flower(port: Port = FLOWER_PORT) -> None:
    """Serve Flower: on loopback, or on every interface once BRAKELINE_FLOWER_AUTH is set."""
    from brakeline.tasks import flower_options

    distribution.require("flower", "flower", "Flower")
    flower_options.login()
    # -P keeps the working folder off the path, where a user's own celery.py would shadow Celery.
    os.execv(
        sys.executable,
        [sys.executable, "-P", "-m", "celery", "-A", "brakeline.tasks", "flower", f"--port={port}"],
    )


def web(port: Port = WEB_PORT, host: Host = LOOPBACK) -> None:
    """Serve the dashboard, the HTTP API, webhooks and the metrics."""
    distribution.require("fastapi", "dashboard", "the dashboard")
    from brakeline.web.serving import serve

    serve(host, port)


def up(
    port: Port = WEB_PORT,
    host: Host = LOOPBACK,
    concurrency: Concurrency = None,
    with_flower: Annotated[bool, typer.Option("--flower/--no-flower")] = True,
    flower_port: Port = FLOWER_PORT,
) -> None:
    """Run a worker, beat, the dashboard and Flower on this machine, and restart any that dies."""
    from brakeline.api import operations
    from brakeline.cli.supervisor import Part, supervise
    from brakeline.core import registry
    from brakeline.settings import settings
    from brakeline.tasks import flower_options
    from brakeline.web import listening

    if not (settings().start_api or settings().start_worker):
        raise InvalidInput(
            "BRAKELINE_START_API and BRAKELINE_START_WORKER are both off, so there is nothing to run"
        )
    if settings().start_worker and not settings().has_broker:
        raise InvalidInput(
            "`up` starts a worker for pipelines, which needs BRAKELINE_BROKER_URL; "
            "for protected tasks alone, run `brakeline web`"
        )
    # What would stop a part at start-up stops `up` once, rather than on every restart.
    registry.everything()
    operations.status()
    parts = []
    if settings().start_api:
        distribution.require("fastapi", "dashboard", "the dashboard, unless BRAKELINE_START_API is off,")
        listening.listen(host, port).close()
        parts.append(Part("web", [f"--host={host}", f"--port={port}"], url=listening.url_of(host, port)))
        if settings().public_url is None:  # for the links in the worker's alerts
            os.environ["BRAKELINE_PUBLIC_URL"] = listening.url_of(host, port)
    if settings().start_worker:
        parts += [Part("worker", [f"--concurrency={concurrency}"] if concurrency else []), Part("beat")]
    if with_flower:
        distribution.require("flower", "flower", "Flower, unless you pass --no-flower,")
        flower_options.login()
        parts.append(Part("flower", [f"--port={flower_port}"], port=flower_port))
        if settings().flower_url is None and flower_port != FLOWER_PORT:
            os.environ["BRAKELINE_FLOWER_URL"] = listening.url_of(host, flower_port)
    raise typer.Exit(supervise(parts))


def register(app: typer.Typer) -> None:
    for command in (worker, beat, web, flower, up):
        app.command()(command)
