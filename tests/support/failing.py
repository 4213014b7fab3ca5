"""Pipelines that call a service which can be down. Each call appends a line to a file."""

import os
import signal
from pathlib import Path

import brakeline
from brakeline import Outage, Pipeline, Retry
from tests.support.pipelines import note


class Busy(Exception):
    retry_after = 3600


def call(ctx, data):
    """The payload lists how each run fails. Past its end, a run fails while the service is down."""
    with Path("service.runs").open("a") as file:
        file.write(f"{ctx.job_id}\n")
    note(ctx, f"{ctx.attempt}/{ctx.retries}")
    match [*(data or ())[len(Path(f"{ctx.job_id}.runs").read_text().split()) - 1 :], None][0]:
        case "declared":
            raise ConnectionError(f"no answer for {ctx.job_id}")
        case "busy":
            raise Busy
        case "bug":
            raise KeyError(ctx.job_id)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
    if Path("down").exists():
        raise ConnectionError(f"no answer for {ctx.job_id}")


def calling(name, **options):
    Pipeline(name, **{"backoff": 0, **options}).phase(call)


calling("hook", retry=Retry(on=(ConnectionError, Busy), times=25, backoff=0))
calling("brief", retry=Retry(on=ConnectionError, times=10_000, within=1, backoff=0.1, max_backoff=0.2))
calling("sync", outage=Outage(after=10, probe_every=0.5))
calling("bare")
calling("capless", max_retries=99)

charge = Pipeline("charge", max_retries=0)


@charge.phase
def reserve(ctx, data):
    note(ctx, "reserve")


@charge.phase
def pay(ctx, data):
    with Path("keys.runs").open("a") as file:
        file.write(f"{ctx.idempotency_key}\n")
    call(ctx, None)


def breed(ctx, data):
    note(ctx)
    if data == "rerun":
        brakeline.get("seed").rerun()
    elif data:
        brakeline.submit(data, data)


Pipeline("bounded", max_generations=4).phase(breed)
Pipeline("unbounded").phase(breed)
