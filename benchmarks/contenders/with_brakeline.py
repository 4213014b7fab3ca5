"""Three empty phases on Brakeline."""

import time

import brakeline

empty = brakeline.Pipeline("empty")
for name in ("first", "second", "third"):
    empty.phase(name=name)(lambda ctx, data: data)

sleeping = brakeline.Pipeline("sleeping")
sleeping.phase(name="sleep")(lambda ctx, data: time.sleep(data))


def run(count, pipeline=empty, payload=None):
    jobs = [pipeline.submit(payload) for _ in range(count)]
    assert jobs[-1].wait().status == "succeeded"
    return jobs
