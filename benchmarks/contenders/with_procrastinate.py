"""An empty Procrastinate task. It runs in an environment of its own.

`worker URL` serves the queue; `client URL COUNT...` prints the seconds that each count took.
"""

import sys
import time

import procrastinate

role, url, *counts = sys.argv[1:]
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))
LIVE = "SELECT 1 FROM procrastinate_jobs WHERE status IN ('todo', 'doing') LIMIT 1"


@app.task(name="empty")
def empty():
    pass


if role == "worker":
    print("the worker is ready", flush=True)
    app.run_worker()
    sys.exit()
with app.open():
    if role == "migrate":
        app.schema_manager.apply_schema()
    for count in map(int, counts):
        started = time.perf_counter()
        for _ in range(count):
            empty.defer()
        while app.connector.get_sync_connector().execute_query_all(LIVE):
            time.sleep(max(0.003, (time.perf_counter() - started) / 100))
        print(time.perf_counter() - started)
