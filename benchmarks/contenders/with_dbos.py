"""A DBOS workflow of three empty steps. It runs in an environment of its own.

`worker URL` serves the queue; `client URL COUNT...` prints the seconds that each count took.
"""

import sys
import threading
import time

from dbos import DBOS, DBOSClient


@DBOS.step()
def empty():
    pass


@DBOS.workflow(name="three")
def three():
    for _ in range(3):
        empty()


def worker(url):
    DBOS(config={"name": "peer", "system_database_url": url, "log_level": "WARNING"})
    DBOS.launch()
    DBOS.register_queue("jobs", polling_interval_sec=0.02)
    print("the worker is ready", flush=True)
    threading.Event().wait()


def client(url, *counts):
    connection = DBOSClient(system_database_url=url)
    for count in map(int, counts):
        started = time.perf_counter()
        for _ in range(count):
            connection.enqueue({"queue_name": "jobs", "workflow_name": "three"})
        while connection.list_workflows(status=["ENQUEUED", "PENDING"], limit=1, load_input=False):
            time.sleep(max(0.003, (time.perf_counter() - started) / 100))
        print(time.perf_counter() - started)
    assert not connection.list_workflows(status=["ERROR"], limit=1)
    connection.destroy()


if __name__ == "__main__":
    {"worker": worker, "client": client}[sys.argv[1]](*sys.argv[2:])
