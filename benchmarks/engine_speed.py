"""The engine's rate, latency, scaling and memory, on private servers that write durably.

python -m benchmarks.engine_speed [peers] [one_phase] [scale] [workers] [memory] [startup]
"""

import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.contenders import with_brakeline
from benchmarks.corpora import DOWNLOADS
from brakeline.ledger import database, queries
from brakeline.ledger.database import reading
from tests.support.servers import Postgres, Redis
from tests.support.site import open_site

PEERS = {
    3: ("DBOS", "dbos==3.9.0"),
    1: ("Procrastinate", "procrastinate==3.10.0", "psycopg[binary]"),
}  # by phases
JOBS, ROUNDS, SINGLES = 500, 5, 40


def timed(action, *args):
    started = time.perf_counter()
    action(*args)
    return time.perf_counter() - started


def summary(ratios):
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def through_brakeline(count, *args):
    """From the first submit until no job is live."""
    jobs = with_brakeline.run(count, *args)
    while count > 1:
        with reading() as tx:
            if not queries.live_counts(tx):
                break
    return jobs


@contextmanager
def cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres, redis = Postgres(durable=True), Redis(folder)
        stack.callback(postgres.remove)
        stack.callback(redis.teardown)
        site = stack.enter_context(open_site(folder, postgres, redis, imports=with_brakeline.__name__))
        site.postgres = postgres
        yield site
        while site.processes:
            site.processes.pop().teardown()


def measure(run):
    run(20)
    return timed(run, JOBS), statistics.median(timed(run, 1) for _ in range(SINGLES))


def brakeline_round(site, phases):
    worker = site.start_worker(concurrency=2)
    found = measure(
        lambda count: through_brakeline(count, with_brakeline.empty if phases == 3 else with_brakeline.single)
    )
    worker.stop()
    return found


def celery_round(site, phases):
    with_celery = importlib.reload(importlib.import_module("benchmarks.contenders.with_celery"))  # this Redis
    command = [sys.executable, "-m", "celery", "-A", with_celery.__name__, "worker", "-c", "2", "-l", "info"]
    worker = site.spawn(command, ready=" ready.")
    found = measure(lambda count: with_celery.run(count, phases))
    worker.stop()
    return found


def peer_round(site, phases):
    name, *more = PEERS[phases]
    python = DOWNLOADS / f"{name.lower()}/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *more], check=True)
    script, url = Path(with_brakeline.__file__).with_name(f"with_{name.lower()}.py"), site.postgres.new_url()
    if name == "Procrastinate":
        site.call([python, script, "migrate", url])
    workers = [site.spawn([python, script, "worker", url], ready="is ready") for _ in range(2)]
    printed = site.call([python, script, "client", url, 20, JOBS, *[1] * SINGLES]).stdout
    for worker in workers:
        worker.teardown()
    _, many, *singles = map(float, printed.split())
    return many, statistics.median(singles)


def peers(phases=3):
    contenders = {"bare Celery": celery_round, PEERS[phases][0]: peer_round, "Brakeline": brakeline_round}
    with cluster() as site:
        rounds = [{name: run(site, phases) for name, run in contenders.items()} for _ in range(ROUNDS)]
    for name in contenders:
        many, one = (statistics.median(each[name][n] for each in rounds) for n in (0, 1))
        rates = [each["bare Celery"][0] / each[name][0] for each in rounds]
        times = [each[name][1] / each["bare Celery"][1] for each in rounds]
        print(
            f"{name:13} {phases * JOBS / many:5.0f} phases/s, {summary(rates)} of bare;"
            f"   one job {1000 * one:5.1f} ms, {summary(times)} times bare"
        )


def one_phase():
    peers(phases=1)


OLD_HISTORY = """
INSERT INTO brakeline_jobs (id, root_id, pipeline, status, phase, step, attempt, cap, waits, priority, depth,
                            created_at, due_at, ended_at, policy, payload)
SELECT 'old-' || n, 'old-' || n, 'empty', 'succeeded', 'third', 4, 1, 3, 0, 0, 0, n, n, n, '{}', 'null'
FROM generate_series(1, 333334) n;
INSERT INTO brakeline_receipts (job_id, attempt, phase, outcome, started_at, finished_at)
SELECT 'old-' || n, 1, phase, 'ok', n, n
FROM generate_series(1, 333334) n, unnest(ARRAY['first', 'second', 'third']) phase;
ANALYZE
"""


def scale():
    """Each is set against 500 jobs on a new ledger before and after it, since a host's speed drifts."""

    def rate(site, url, count):
        site.configure(database_url=url)
        database.migrate()
        worker = site.start_worker(concurrency=2)
        through_brakeline(20)
        seconds = timed(through_brakeline, count)
        worker.stop()
        return count / seconds

    with cluster() as site:
        old, new = site.settings["database_url"], site.postgres.new_url
        site.postgres.query(OLD_HISTORY, old.rpartition("/")[2])
        site.postgres.query("CHECKPOINT")
        trials = {"at 5,000 jobs": (new, 10 * JOBS), "with a million old receipts": (lambda: old, JOBS)}
        for name, (url, count) in trials.items():
            ratios, before = [], rate(site, new(), JOBS)
            for _ in range(ROUNDS):
                found, after = rate(site, url(), count), rate(site, new(), JOBS)
                ratios.append(2 * found / (before + after))
                before = after
            print(f"{name}: {summary(ratios)} of the rate", flush=True)


def workers():
    with cluster() as site:
        seconds = []
        for more in (1, 3):
            for _ in range(more):
                site.start_worker(concurrency=1)
            seconds.append(timed(through_brakeline, 80, with_brakeline.sleeping, 0.25))
    print(f"80 jobs that sleep 0.25 s: four workers are {seconds[0] / seconds[1]:.2f} times as fast as one")


def memory():
    with cluster() as site:
        worker = site.start_worker(concurrency=2)
        for batch in range(1, 11):
            through_brakeline(667)
            resident = sum(process.memory_info().rss for process in worker.tree()) / 2**20
            print(f"after {batch * 667 * 3:6,} phases: {resident:.1f} MiB in all of a worker's processes")


def startup():
    command = Path(sys.executable).with_name("brakeline")
    seconds = [timed(subprocess.check_output, [command, "--help"]) for _ in range(11)]
    print(f"--help: {statistics.median(seconds):.3f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, one_phase, scale, workers, memory, startup)}
    for chosen in sys.argv[1:] or parts:
        print(f"{chosen} (load {psutil.getloadavg()[0]:.1f})", flush=True)
        parts[chosen]()
