"""Sentry, traces and wrappers when something goes wrong around them."""

import brakeline
from tests.support.pipelines import runs
from tests.support.waiting import until

SCRIPT = """
import contextvars, sys, types
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
import brakeline

sys.modules["sentry_sdk"] = types.ModuleType("sentry_sdk")  # as version 1, it lacks what version 2 added


class Broken(SpanProcessor):
    def on_end(self, span):
        raise OSError("the collector is down")


trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(Broken())
context.attach(baggage.set_baggage("session", "s3cret"))
tenant = contextvars.ContextVar("tenant", default=None)


@brakeline.around_phase
def with_tenant(ctx, call):
    token = tenant.set("ada")
    try:
        return call()
    finally:
        tenant.reset(token)


echo, lazy = brakeline.Pipeline("echo"), brakeline.Pipeline("lazy")
echo.phase(name="echo")(lambda ctx, data: data)
lazy.phase(name="spread")(lambda ctx, data: brakeline.FanOut(echo, (tenant.get() for _ in "a")))
job = brakeline.run(lazy, timeout=60)
print(job.result, job.attempt, "traceparent" in job._row.trace, "s3cret" in job._row.trace)
"""


def test_a_job_succeeds_beside_a_failing_exporter_and_an_old_sentry(site, python):
    assert site.call([python, "-c", SCRIPT]).stdout == "['ada'] 1 True False\n"


CUT_SHORT = """
import time
import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
import brakeline


def note(line, *_):
    with open("seen.runs", "a") as file:
        file.write(f"{line}\\n")


class Noting(SpanProcessor):
    def on_end(self, span):
        note(f"{span.attributes['brakeline.outcome']} {span.status.status_code.name}")


trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(Noting())
sentry_sdk.init(
    "http://key@127.0.0.1:1/1",
    default_integrations=False,
    before_send=lambda event, _: note(event["message"]),  # and so drops it
)
brakeline.Pipeline("slow", max_retries=0).phase(name="nap")(lambda ctx, data: (note("began"), time.sleep(99)))
"""


def test_a_cancel_is_no_error_and_a_shutdown_that_ends_a_job_is_an_event(site):
    (site.folder / "slow.py").write_text(CUT_SHORT)
    worker = site.start_worker(imports="slow", shutdown_seconds=1)
    job = brakeline.submit("slow")
    until(lambda: runs("seen"))
    job.cancel()
    until(lambda: len(runs("seen")) == 2)
    brakeline.submit("slow")
    until(lambda: len(runs("seen")) == 3)
    worker.stop()
    assert runs("seen")[1:] == [
        "cancelled UNSET",
        "began",
        "crashed ERROR",
        "cut short: its worker was shutting down",
    ]
