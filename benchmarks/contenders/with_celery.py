"""A bare chain of three empty tasks, with Celery's defaults and no result backend."""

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


def run(count):
    for _ in range(count):
        celery.chain(empty.si(), empty.si(), last.si(), app=app).delay()
    for _ in range(count):
        client.blpop("finished")
