"""One empty task, or a bare chain of three, with Celery's defaults and no result backend."""

import os

import celery
import redis

app = celery.Celery("bare", broker=os.environ["BRAKELINE_BROKER_URL"], set_as_current=False)
client = redis.Redis.from_url(app.conf.broker_url)


@app.task(name="empty")
def empty():
    pass


@app.task(name="last")
def last():
    client.rpush("finished", 1)


def run(count, phases=3):
    for _ in range(count):
        (celery.chain(empty.si(), empty.si(), last.si(), app=app) if phases == 3 else last).delay()
    for _ in range(count):
        client.blpop("finished")
