"""Pipelines that wait, undo, take turns and run on a schedule. FLOW names the version of a deploy."""

import os
import time
from contextlib import suppress
from pathlib import Path

import brakeline
from brakeline import FanOut, Pipeline
from tests.support.pipelines import act, note

VERSION = os.environ.get("FLOW", "")


def log(ctx, data):
    """Appends the run's partition, payload and times to the pipeline's file."""
    began = time.time()
    act(ctx, data)
    with Path(f"{brakeline.get(ctx.job_id).pipeline}.runs").open("a") as file:
        file.write(f"{ctx.partition} {data.get('n', 0)} {began} {time.time()}\n")


Pipeline("rows").phase(log)
Pipeline("pairs", partition_limit=2).phase(log)
Pipeline("locked", partition_limit=1, backoff=0.2).phase(log)
Pipeline("rated", rate="5/s").phase(log)
Pipeline("each-rated", partition_rate="2/s").phase(log)

tree = Pipeline("tree", partition_limit=1)


@tree.phase
def branch(ctx, data):
    note(ctx, ctx.partition)
    return FanOut("tree", [{"depth": data["depth"] - 1}] * 2) if data["depth"] else 1


approval = Pipeline("approval", backoff=0)


@approval.phase
def ask(ctx, data):
    for _ in range(data.get("reminders", 0)):
        with suppress(brakeline.NoSignal):
            return ["in time", ctx.wait_for("yes", timeout=data["first"])]
    with suppress(ZeroDivisionError, Exception if data.get("careless") else KeyError):
        return ["at last", ctx.wait_for("yes", timeout=data["timeout"])]


trip = Pipeline("trip", backoff=0, max_retries=1)


def booking(name):
    def book(ctx, data):
        note(ctx, name)
        act(ctx, ctx.payload) if name == "car" else None
        return f"{name} booked"

    def cancel(ctx, result):
        note(ctx, f"undo {result}")
        if ctx.payload.get("stuck") == name and not Path(f"{ctx.job_id}.open").exists():
            raise ConnectionError("no answer")

    trip.phase(name=name)(book)
    trip.undo(name)(cancel)


for each in ("flight", "hotel", "car"):
    booking(each)

changing = Pipeline("changing")


@changing.phase
def take(ctx, data):
    return ["take"]


def screen(ctx, data):
    return [*data, "screen"]


if VERSION == "new":
    changing.phase(screen)


@changing.phase
def send(ctx, data):
    ctx.wait_for("go", timeout=600)
    if VERSION == "new" and "screen" not in ctx.results:
        data = screen(ctx, data)
    return [*data, "send"]


ticking = Pipeline("ticking")


@ticking.phase
def tick(ctx, data):
    with Path(f"{data}.runs").open("a") as file:
        file.write(f"{ctx.scheduled_for.timestamp():.0f}\n")


if VERSION:
    ticking.schedule(every=1, payload=VERSION, overlap=True, catch_up=99)
