"""A protected app beside the same app unprotected, in turn, on a PostgreSQL that writes durably.

python -m benchmarks.protected_speed [speed] [cures]
"""

import os
import statistics
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import celery
import redis

import brakeline
from benchmarks.engine_speed import cluster, summary, timed
from tests.protect.conftest import Shop
from tests.support.pipelines import runs
from tests.support.processes import free_port
from tests.support.waiting import until

ROUNDS, WATCH_SECONDS = 5, 20


def build(protected):
    app = celery.Celery("speed", broker=os.environ["BRAKELINE_BROKER_URL"], set_as_current=False)
    client = redis.Redis.from_url(app.conf.broker_url)

    @app.task(name="work", shared=False)
    def work(seconds):
        time.sleep(seconds)
        client.rpush("finished", 1)

    if protected:
        brakeline.protect(app)
    return app, client


if "PROTECTED" in os.environ:
    app, _ = build(os.environ["PROTECTED"] == "True")


def one_round(site, protected):
    """Seconds for a `.delay()` with no worker, and for a task from the first send to the last ending."""
    producer, client = build(protected)

    def run(count, seconds):
        for _ in range(count):
            producer.tasks["work"].delay(seconds)
        for _ in range(count):
            client.blpop("finished")

    delay = statistics.median(timed(producer.tasks["work"].delay, 0) for _ in range(200))
    command = [sys.executable, "-m", "celery", "-A", "benchmarks.protected_speed:app", "worker", "-c2"]
    worker = site.spawn(
        [*command, "--without-mingle"], env={"PROTECTED": str(protected), "C_FORCE_ROOT": "1"}
    )
    for _ in range(200):
        client.blpop("finished")
    found = timed(run, 1000, 0) / 1000, timed(run, 200, 0.02) / 200, delay
    worker.stop()
    return found


def speed():
    with cluster() as site:
        rounds = [[one_round(site, protected) for protected in (False, True)] for _ in range(ROUNDS)]
    for index, name in enumerate(("empty tasks", "tasks of 20 ms", ".delay()")):
        plain, ours = (statistics.median(each[side][index] for each in rounds) for side in (0, 1))
        ratios = [each[0][index] / each[1][index] for each in rounds]
        print(
            f"{name}: {1 / plain:.0f} a second plain, {1 / ours:.0f} protected, {summary(ratios)} of the rate"
        )


@contextmanager
def shop_on(site, protect, **conf):
    for old in Path().glob("*.runs"):
        old.unlink()
    url = site.settings["broker_url"]
    shop = Shop(site, url, url, protect, **conf)
    yield shop
    while site.processes:
        site.processes.pop().teardown()
    shop.close()


def cures():
    """What each of plain Celery's faults has done after a fixed time."""
    for name, protect in (("plain", None), ("protected", {"everywhere": True})):
        with cluster() as site:
            site.configure(lease_seconds=5)
            with shop_on(site, protect, broker_transport_options={"visibility_timeout": 2}) as shop:
                lost = [shop.send("charge", f"lost{n}").id for n in range(30)]
                shop.empty_the_queue()
                shop.start_worker("--concurrency=4")
                shop.send("poison", "kills its process", then="die")
                shop.send("charge", "sends itself again", then="resend")
                shop.send("flaky", "retries for ever")
                shop.send("charge", "long countdown", options={"countdown": WATCH_SECONDS - 6})
                time.sleep(WATCH_SECONDS)
                for key in ("kills its process", "sends itself again", "retries for ever", "long countdown"):
                    print(f"{name}: {key}: {len(runs(key))} runs in {WATCH_SECONDS} s")
                print(f"{name}: emptied queue: {sum(bool(runs(key)) for key in lost)} of 30 ran")
            with shop_on(site, protect) as shop:
                worker = shop.start_worker("--concurrency=1")
                running = shop.send("charge", "running", gate="never")
                held = [shop.send("charge", f"held{n}").id for n in range(3)]
                until(lambda worker=worker: worker.logs().count("received") == 4)
                worker.kill()
                shop.start_worker()
                time.sleep(WATCH_SECONDS)
                ran = sum(bool(runs(key)) for key in held)
                print(f"{name}: killed worker: its task is {running.state}; {ran} of 3 prefetched ran")
                outcome = "raises"
                with suppress(Exception):
                    nowhere = shop.producer(protect, broker_url=f"redis://127.0.0.1:{free_port()}")
                    outcome = shop.send("charge", "down", app=nowhere) and "returns"
                print(f"{name}: with the broker down, sending {outcome}", flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ("speed", "cures"):
        {"speed": speed, "cures": cures}[chosen]()
