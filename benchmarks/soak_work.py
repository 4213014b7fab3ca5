"""The soak's jobs, written once for Brakeline and once for plain Celery.

Each run appends a line to a file, which neither system controls.
"""

import os
import signal
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import celery
import psycopg2

import brakeline

PHASES = ("first", "second", "third")


def kind_of(number):
    if number % 500 == 7:
        return "kills its process"
    return "always fails" if number % 200 == 3 else "fails once" if number % 50 == 1 else "healthy"


def work(number, phase, is_retry):
    with Path("runs.txt").open("a") as runs:
        runs.write(f"{number} {phase}\n")
    time.sleep(0.005)
    fail_as(kind_of(number) if phase == "second" else "healthy", is_retry)
    return number


def fail_as(kind, is_retry):
    if kind == "kills its process":
        os.kill(os.getpid(), signal.SIGKILL)
    if kind == "always fails" or (kind == "fails once" and not is_retry):
        raise RuntimeError(kind)


soak = brakeline.Pipeline("soak", max_retries=4, backoff=0.5)
for name in PHASES:
    soak.phase(name=name)(lambda ctx, number, phase=name: work(number, phase, ctx.attempt > 1))

orders = brakeline.Pipeline("orders", max_retries=4, backoff=0.5, partition_limit=1, rate="20/s")
clock = brakeline.Pipeline("clock", max_retries=4, backoff=0.5)
clock.phase(name="tick")(lambda ctx, data: None)
clock.schedule(every=1, overlap=True, catch_up=1000)


def note(ctx, what):
    with Path("orders.txt").open("a") as log:
        log.write(f"{ctx.partition} {ctx.payload} {what}\n")


orders.phase(name="reserve")(lambda ctx, number: note(ctx, "reserve"))
orders.undo("reserve")(lambda ctx, result: note(ctx, "undo"))


@orders.phase
def pay(ctx, data):
    """Every third order gets no signal."""
    ctx.wait_for("paid", timeout=600 if ctx.payload % 3 else 1)
    note(ctx, "pay")


# What Celery's documentation advises for tasks that must not be lost.
app = celery.Celery("plain", broker=os.environ.get("BRAKELINE_BROKER_URL"), set_as_current=False)
app.conf.update(
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    task_retry_on_worker_lost=True,
    worker_prefetch_multiplier=1,
    worker_cancel_long_running_tasks_on_connection_loss=True,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={"visibility_timeout": 20, "socket_timeout": 2, "socket_connect_timeout": 2},
)
if "SOAK_PROTECTED" in os.environ:
    brakeline.protect(app, everywhere=True)
retrying = partial(
    app.task, bind=True, shared=False, autoretry_for=(Exception,), max_retries=4, default_retry_delay=0.5
)


@retrying(name="step")
def step(self, number, phase):
    work(number, phase, self.request.retries > 0)
    if phase == PHASES[-1]:
        try:
            with closing(psycopg2.connect(os.environ["BRAKELINE_DATABASE_URL"])) as connection, connection:
                connection.cursor().execute("INSERT INTO results VALUES (%s)", [number])
        except psycopg2.Error as error:  # long enough to outlast any outage here
            raise self.retry(exc=error, countdown=5) from None


def submit_to_celery(number):
    celery.chain(*(step.si(number, phase) for phase in PHASES), app=app).delay()


# The soak of a million has empty phases, and fewer that fail.


def rare_fault(number):
    kinds = {19_997: "kills its process", 4_999: "always fails", 997: "fails once"}
    return next((kind for every, kind in kinds.items() if number % every == 0), None)


def mark(number, phase, is_retry):
    with Path("marks.txt").open("a") as marks:
        marks.write(f"{number} {phase}\n")
    fail_as(phase == "last" and rare_fault(number), is_retry)
    return number


short, long = (brakeline.Pipeline(name, max_retries=4, backoff=0.5) for name in ("short", "long"))
for pipeline, name in ((long, "first"), (long, "second"), (long, "last"), (short, "last")):
    pipeline.phase(name=name)(lambda ctx, number, phase=name: mark(number, phase, ctx.attempt > 1))


@retrying(name="mark")
def mark_task(self, number):
    mark(number, "last", self.request.retries > 0)
