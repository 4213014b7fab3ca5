"""A million jobs, pipelines and protected tasks together, with kills throughout and pruning on.

python -m benchmarks.soak_million [JOBS]

It exits 1 if a promise is broken, or if the last tenth runs at under 0.8 of the first's rate.
"""

import importlib
import itertools
import os
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import brakeline
from benchmarks.soak import DOWN_SECONDS, LIVE, QUIET_SECONDS, WORK, insist, servers
from brakeline.core.bounds import DAY
from brakeline.errors import LedgerUnavailable
from brakeline.maintenance import pruner
from tests.support.site import BRAKELINE
from tests.support.waiting import until

BLOCK, OF_THREE_PHASES, TASKS = 1_000, 50, 100  # the rest of each block are jobs of one phase
MOST_LIVE, KILLS, KEPT_SECONDS = 4_000, 50, 120
# What pruning removes is kept aside, to be counted at the end.
KEEP_PRUNED = """
CREATE TABLE pruned AS SELECT job_id, phase, outcome, attempt FROM brakeline_receipts;
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN INSERT INTO pruned SELECT job_id, phase, outcome, attempt FROM gone; RETURN NULL; END';
CREATE TRIGGER keep AFTER DELETE ON brakeline_receipts REFERENCING OLD TABLE AS gone EXECUTE FUNCTION keep();
"""
RUNS = """
SELECT substr(job_id, 2)::int, replace(phase, 'celery-task', 'last'),
  count(*), count(*) FILTER (WHERE outcome = 'ok'), max(attempt)
FROM (SELECT * FROM pruned UNION ALL SELECT job_id, phase, outcome, attempt FROM brakeline_receipts) AS runs
WHERE job_id ~ '^n[0-9]+$' GROUP BY 1, 2
"""
SIZES = """
SELECT relname, pg_table_size(oid) / 2^20, pg_indexes_size(oid) / 2^20 FROM pg_class
WHERE relname IN ('brakeline_jobs', 'brakeline_receipts')
"""


def submit_block(work, first):
    numbers = iter(range(first, first + BLOCK))
    for number in itertools.islice(numbers, TASKS):
        insist(work.mark_task.apply_async, (number,), task_id=f"n{number}")
    for pipeline, count in ((work.long, OF_THREE_PHASES), (work.short, None)):
        some = list(itertools.islice(numbers, count))
        insist(brakeline.submit_many, pipeline, some, [f"n{number}" for number in some])


def start_workers(site):
    celery = [sys.executable, "-m", "celery", "-A", f"{WORK}:app", "worker", "-c", "2"]
    commands = [*[[*BRAKELINE, "worker", "--concurrency=2"]] * 2, celery]
    workers = [site.spawn(command, home=site.folder / f"home{n}") for n, command in enumerate(commands)]
    until(lambda: site.query("SELECT count(*) FROM brakeline_workers") == [(len(workers),)])
    return workers


def keep_killing(site, workers, orders, done):
    """Each tenth gets the same kills: every worker, Redis and PostgreSQL, once."""
    killed, victims = Counter(), itertools.cycle([*workers, site.redis, site.postgres])
    while True:
        while not orders.acquire(timeout=1):
            for worker in (each for each in workers if each.status != "running"):
                print(f"  a worker exited by itself: {worker.logs().strip()[-200:]}", flush=True)
                worker.restart()
            if done.is_set():
                return killed
        (victim := next(victims)).teardown()
        time.sleep(DOWN_SECONDS)
        victim.start().ready()
        killed["workers" if victim in workers else victim.name] += 1


def keep_pruning(done):
    while not done.wait(10):
        with suppress(LedgerUnavailable):
            pruner.prune(KEPT_SECONDS / DAY)


def wait_for_live(site, most):
    """How many jobs are live, once they are that few or nothing has run for a long while."""
    marks = site.folder / "marks.txt"
    while (
        live := insist(site.query, LIVE)[0][0]
    ) > most and time.time() < marks.stat().st_mtime + QUIET_SECONDS:
        time.sleep(0.25)
    return live


def feed(site, work, jobs, orders):
    """Never more than `MOST_LIVE` ahead of the workers. Returns the rate at which each tenth ended."""
    rates, before, since = [], 0, time.monotonic()
    for submitted in range(0, jobs + 1, BLOCK):
        live = wait_for_live(site, MOST_LIVE - BLOCK)
        if submitted and submitted % (jobs // 10) == 0:
            rates.append((submitted - live - before) / (time.monotonic() - since))
            before, since = submitted - live, time.monotonic()
            size = sum(sum(row[1:]) for row in insist(site.query, SIZES))
            print(f"  {submitted:9,}: {rates[-1]:.0f} jobs/s, {size:.0f} MiB", flush=True)
        if submitted < jobs:
            submit_block(work, submitted)
            if submitted % (jobs // KILLS) == 0:
                orders.release()
    return rates


def faults_in(site, work, jobs):
    """The phases' own lines are set against the receipts."""
    lines = Counter((site.folder / "marks.txt").read_text().splitlines())
    found = site.query(RUNS)
    receipts = Counter({f"{number} {phase}": count for number, phase, count, _, _ in found})
    recorded = {number for number, phase, _, ok, _ in found if ok and phase == "last"}
    able = {number for number in range(jobs) if work.rare_fault(number) in (None, "fails once")}
    again = sum(count > 1 for line, count in lines.items() if work.rare_fault(int(line.split()[0])) is None)
    print(f"  {len(able):,} jobs can succeed; {lines.total():,} runs; healthy phases that ran again: {again}")
    return {
        "lost": sum(number not in recorded or f"{number} last" not in lines for number in able),
        "succeeded, though they cannot": len(recorded - able),
        "still live": site.query(LIVE)[0][0],
        "recorded twice": sum(ok > 1 for _, _, _, ok, _ in found),
        "runs without a receipt": (lines - receipts).total(),
        "past five attempts": sum(each[-1] > 5 for each in found),
        "phases that ran over five times": sum(count > 5 for count in lines.values()),
    }


def main(jobs=1_000_000):
    if jobs <= 0 or jobs % (KILLS * BLOCK):
        sys.exit(f"JOBS must be a multiple of {KILLS * BLOCK:,}")
    os.environ["SOAK_PROTECTED"] = "1"
    with servers() as site, ThreadPoolExecutor() as threads:
        work = importlib.import_module(WORK)
        site.query(KEEP_PRUNED)
        (site.folder / "marks.txt").touch()
        orders, done = threading.Semaphore(0), threading.Event()
        killing = threads.submit(keep_killing, site, start_workers(site), orders, done)
        pruning = threads.submit(keep_pruning, done)
        try:
            rates = feed(site, work, jobs, orders)
            wait_for_live(site, 0)
        finally:
            done.set()
        pruning.result()
        print(f"  killed: {dict(killing.result())}")
        print(f"  receipts pruned: {site.query('SELECT count(*) FROM pruned')[0][0]:,}")
        for table, rows, indexes in site.query(SIZES):
            ((count,),) = site.query(f"SELECT count(*) FROM {table}")
            print(f"  {table}: {count:,} rows, {rows:.0f} MiB, and {indexes:.0f} MiB of indexes")
        faults = faults_in(site, work, jobs)
        print(f"  {faults}\n  the last tenth ran at {rates[-1] / rates[0]:.2f} of the first's rate")
    sys.exit(any(faults.values()) or rates[-1] < 0.8 * rates[0])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
