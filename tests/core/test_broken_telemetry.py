"""A library that reports on jobs fails none, and a wrapper covers all of a phase's own code."""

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
