"""An application with Sentry, OpenTelemetry and `around_phase`. Run as a script, it sends the named work."""

import logging
import os
import sys
import threading
import time
from contextvars import ContextVar
from pathlib import Path

import sentry_sdk
from celery import Celery, signals
from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from sentry_sdk.integrations.celery import CeleryIntegration
from sentry_sdk.integrations.redis import RedisIntegration
from sentry_sdk.integrations.sqlalchemy import SqlalchemyIntegration

import brakeline

# These are on by default, but looking for all the others takes seconds.
ours = [CeleryIntegration(), RedisIntegration(), SqlalchemyIntegration()]
sentry_sdk.init(traces_sample_rate=1.0, http_proxy="", auto_enabling_integrations=False, integrations=ours)
exporter = ConsoleSpanExporter(out=Path("spans").open("a"), formatter=lambda span: span.to_json(None) + "\n")  # noqa: SIM115
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))  # only when flushed
CeleryInstrumentor().instrument()

tracer, about = trace.get_tracer("shop"), ContextVar("about")
RETRY = brakeline.Retry(ConnectionError, times=2, backoff=0)


@brakeline.around_phase
def note(ctx, call):
    about.set(f"{ctx.pipeline} {ctx.attempt_id}")
    return call()


def uninstrument(**_):
    if CeleryInstrumentor().is_instrumented_by_opentelemetry:
        CeleryInstrumentor().uninstrument()


def misbehave(how):
    logging.getLogger("shop").warning("about to %s", how)
    match how:
        case "raise":
            raise ValueError("no such order at redis://:" + "hunter22@cache")
        case "thread":
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
            raise KeyError("left a thread")
        case "busy":
            raise ConnectionError("busy")
        case "wait":
            raise brakeline.Later(0, "not yet")
        case "hang":
            time.sleep(60)
        case "die":
            os._exit(9)
        case "uninstrument":
            signals.task_postrun.connect(uninstrument)  # once it has ended this task's span
    with tracer.start_as_current_span("own work"):
        return about.get()


failing = brakeline.Pipeline("failing", max_retries=0, retry=RETRY)
failing.phase(max_waits=2, name="act")(lambda ctx, data: misbehave(data["how"]))
brakeline.Pipeline("slow", max_retries=0).phase(timeout=0.3, name="act")(lambda ctx, data: misbehave("hang"))
tree = brakeline.Pipeline("tree", backoff=0, retry=RETRY)


@tree.phase
def stumble(ctx, data):
    if ctx.attempt == 1:
        misbehave("busy" if ctx.retries == 0 else "wait" if ctx.waits == 0 else "raise")


@tree.phase
async def spread(ctx, data):
    return brakeline.FanOut(failing, [{"how": "work"}] * 2)


app = Celery("observed", broker=os.environ["BRAKELINE_BROKER_URL"], set_as_current=False)
app.conf.worker_lost_wait = 0.1
brakeline.protect(app)
task = app.task(misbehave, name="task", brakes={"retry": RETRY})


def send(name):
    kind, _, how = name.partition("-")
    with tracer.start_as_current_span(f"request {name}"):
        if kind == "task":
            task.apply_async([how], task_id=name)
            if how == "uninstrument":
                uninstrument()
        elif kind == "many":
            brakeline.submit_many("failing", [{"how": how}] * 2, [name, f"{name}2"])
        elif kind == "run":
            brakeline.run("failing", {"how": how}, job_id=name)
        else:
            brakeline.submit(kind, {"how": how}, job_id=name, priority=9 * (how == "die"))


if __name__ == "__main__":
    for each in sys.argv[1:]:
        send(each)
