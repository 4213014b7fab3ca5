"""An ordinary Celery app. Each run appends a line to a file, apart from the ledger."""

import json
import logging
import os
import signal
import time
from pathlib import Path

from celery import Celery, Task
from celery.exceptions import Ignore, Reject

import brakeline

log = logging.getLogger("shop")


def note(key, what=""):
    with Path(f"{key}.runs").open("a") as file:
        file.write(f"{what}\n")


class Resends(Task):
    def on_failure(self, exc, task_id, args, kwargs, einfo):
        self.apply_async(args, kwargs, task_id=task_id)


def build(conf, protect):
    """`protect` holds the arguments of `brakeline.protect`, or is None for plain Celery."""
    app = Celery("shop", set_as_current=False)
    if protect is not None:
        brakeline.protect(app, **protect)
    app.conf.update(worker_lost_wait=0.1, broker_connection_retry_on_startup=True, **conf)

    def work(self, key, gate=None, sleep=0, then=None):
        note(key, "redelivered" if self.request.delivery_info.get("redelivered") else "run")
        log.warning("working on %s", key)
        while gate and not Path(f"{gate}.open").exists():
            time.sleep(0.02)
        time.sleep(sleep)
        match then:
            case "raise":
                raise ValueError("no such order")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "ignore":
                raise Ignore
            case "requeue" if len(Path(f"{key}.runs").read_text().split()) < 5:
                raise Reject("not yet", requeue=True)
            case "resend":
                self.apply_async([key], {"then": then}, task_id=f"{self.request.id}-retry1")
                raise ValueError("no such order")
            case "call" if Path("down").exists():
                raise ConnectionError("the bank hung up")
            case "breed":
                self.delay(key, then=then)
            case "replace":
                return self.replace(app.signature("add", (20, 22)))
        return key

    kinds = {
        "charge": {},
        "late": {"acks_late": True},
        "poison": {"acks_late": True, "reject_on_worker_lost": True},
        "overdue": {"acks_late": True, "time_limit": 0.5, "acks_on_failure_or_timeout": False},
        "quick": {"time_limit": 2},
        "hooked": {"base": Resends},
        "single": {"brakes": {"limit": 1}},
        "stubborn": {"brakes": {"max_retries": 99}},
        "webhook": {"brakes": {"retry": brakeline.Retry(ConnectionError, times=7, backoff=0)}},
        "guarded": {"acks_late": True, "brakes": {"outage": brakeline.Outage(after=2, probe_every=0.3)}},
        "fragile": {"brakes": {"outage": brakeline.Outage(after=2, probe_every=0.3)}},
        "breeder": {"brakes": {"max_generations": 3}},
        "rated": {"brakes": {"rate": "3/s"}},
        "ordered": {"brakes": {"partition_limit": 1, "partition": lambda key, **_: key[0]}},
        "left_out": {},
    }
    for name, options in kinds.items():
        app.task(work, name=name, bind=True, shared=False, lazy=False, **options)

    @app.task(name="flaky", bind=True, max_retries=None, shared=False)
    def flaky(self, key, until=None, **options):
        note(key, self.request.retries)
        if self.request.retries != until:
            raise self.retry(exc=ConnectionError("the bank hung up"), **{"countdown": 0, **options})
        return key

    @app.task(name="add", shared=False)
    def add(a, b=0):
        return sum(a) if isinstance(a, list) else a + b

    @app.task(name="errback", shared=False)
    def errback(request, exc, traceback):
        note(f"{request.args[0]}.errback", type(exc).__name__)

    @app.task(name="send_again", shared=False)
    def send_again(task_id):
        app.send_task("charge", ["again"], {"then": "raise"}, task_id=task_id, link_error=send_again.s())

    return app


if "SHOP" in os.environ:
    app = build(*json.loads(os.environ["SHOP"]))
