"""Empty phases on Brakeline."""

import time

import brakeline

empty = brakeline.Pipeline("empty")
for name in ("first", "second", "third"):
    empty.phase(name=name)(lambda ctx, data: data)

single = brakeline.Pipeline("single")
throttled = {
    "limit=4": brakeline.Pipeline("four", limit=4),
    "rate": brakeline.Pipeline("rated", rate="10000/s"),
    "partition_limit=1": brakeline.Pipeline("locked", partition_limit=1),
    "partition_rate": brakeline.Pipeline("each-rated", partition_rate="1000/s"),
}
for each in (single, *throttled.values()):
    each.phase(name="only")(lambda ctx, data: None)

fanning = brakeline.Pipeline("fanning")
fanning.phase(name="spread")(lambda ctx, width: brakeline.FanOut(single, [{}] * width))

sleeping = brakeline.Pipeline("sleeping")
sleeping.phase(name="sleep")(lambda ctx, data: time.sleep(data))


def run(count, pipeline=empty, payload=None):
    jobs = [pipeline.submit(payload) for _ in range(count)]
    assert jobs[-1].wait().status == "succeeded"
    return jobs
