"""A million jobs, pipelines and protected tasks together, with kills throughout and pruning on.

python -m benchmarks.soak_million [JOBS]
"""

import importlib
import itertools
import os
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import brakeline
from benchmarks.soak import DOWN_SECONDS, LIVE, QUIET_SECONDS, WORK, insist, servers
from brakeline.core.bounds import DAY
from brakeline.errors import LedgerUnavailable
from brakeline.maintenance import pruner
from tests.support.site import BRAKELINE

BLOCK, OF_THREE_PHASES, TASKS = 1_000, 50, 100  # the rest of each block are jobs of one phase
MOST_LIVE, KILL_EVERY, KEPT_SECONDS = 4_000, 20_000, 120
# What pruning removes is kept aside, to be counted at the end.
KEEP_PRUNED = """
CREATE TABLE pruned AS SELECT job_id, phase, outcome, attempt FROM brakeline_receipts;
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN INSERT INTO pruned SELECT job_id, phase, outcome, attempt FROM gone; RETURN NULL; END';
CREATE TRIGGER keep AFTER DELETE ON brakeline_receipts REFERENCING OLD TABLE AS gone EXECUTE FUNCTION keep();
CREATE VIEW runs AS
  SELECT * FROM pruned UNION ALL SELECT job_id, phase, outcome, attempt FROM brakeline_receipts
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
    return [site.spawn(command, home=site.folder / f"home{n}") for n, command in enumerate(commands)]


def kill_and_prune(site, workers, orders, done):
    """Each tenth of a million gets the same kills: every worker, Redis and PostgreSQL, once."""

    def kill():
        for victim in itertools.cycle([*workers, site.redis, site.postgres]):
            while not orders.acquire(timeout=1):
                for worker in (each for each in workers if each.status != "running"):
                    print(f"  a worker exited by itself: {worker.logs().strip()[-200:]}", flush=True)
                    worker.restart()
                if done.is_set():
                    return
            victim.teardown()
            time.sleep(DOWN_SECONDS)
            victim.start().ready()

    def prune():
        while not done.wait(10):
            with suppress(LedgerUnavailable):
                pruner.prune(KEPT_SECONDS / DAY)

    threads = [threading.Thread(target=each, daemon=True) for each in (kill, prune)]
    for thread in threads:
        thread.start()
    return threads


def feed(site, work, jobs, orders):
    """Never more than `MOST_LIVE` ahead of the workers, so its pace is theirs. Returns each tenth's rate."""
    rates, since = [], time.monotonic()
    for first in range(0, jobs, BLOCK):
        while insist(site.query, LIVE)[0][0] > MOST_LIVE - BLOCK:
            time.sleep(0.25)
        submit_block(work, first)
        if first % KILL_EVERY == 0:
            orders.release()
        if (first + BLOCK) % (jobs // 10) == 0:
            rates.append(jobs / 10 / (time.monotonic() - since))
            since, size = time.monotonic(), sum(sum(row[1:]) for row in insist(site.query, SIZES))
            print(f"  {first + BLOCK:9,}: {rates[-1]:.0f} jobs/s, {size:.0f} MiB", flush=True)
    return rates


def report(site, work, jobs):
    """The phases' own lines are set against the receipts."""
    lines = Counter((site.folder / "marks.txt").read_text().splitlines())
    counted = "SELECT substr(job_id, 2), phase, count(*), count(*) FILTER (WHERE outcome = 'ok') FROM runs"
    found = site.query(f"{counted} WHERE job_id ~ '^n[0-9]+$' GROUP BY 1, 2")
    receipts = Counter({f"{n} {phase.replace('celery-task', 'last')}": all_ for n, phase, all_, _ in found})
    recorded = {int(n) for n, phase, _, ok in found if ok and phase in ("last", "celery-task")}
    able = {n for n in range(jobs) if work.rare_fault(n) in (None, "fails once")}
    lost = [n for n in able if n not in recorded or f"{n} last" not in lines]
    print(f"  of {len(able):,} jobs that can succeed, {len(lost)} did not {lost[:10]}")
    print(f"  still live: {site.query(LIVE)[0][0]}; results recorded twice: {sum(r[3] > 1 for r in found)}")
    print(f"  runs: {lines.total():,}; without a receipt: {(lines - receipts).total()}")
    again = sum(count > 1 for line, count in lines.items() if work.rare_fault(int(line.split()[0])) is None)
    ((attempts, crashed),) = site.query(
        "SELECT max(attempt), count(*) FILTER (WHERE outcome = 'crashed') FROM runs"
    )
    print(f"  healthy phases that ran again: {again}; receipts of crashes: {crashed}")
    print(f"  most attempts: {attempts}; most runs of one phase of one job: {max(lines.values())}")
    for table, rows, indexes in site.query(SIZES):
        ((count,),) = site.query(f"SELECT count(*) FROM {table}")
        print(f"  {table}: {count:,} rows, {rows:.0f} MiB, and {indexes:.0f} MiB of indexes")


def main(jobs=1_000_000):
    os.environ["SOAK_PROTECTED"] = "1"
    with servers() as site:
        work = importlib.import_module(WORK)
        site.query(KEEP_PRUNED)
        orders, done = threading.Semaphore(0), threading.Event()
        threads = kill_and_prune(site, start_workers(site), orders, done)
        rates = feed(site, work, jobs, orders)
        marks = site.folder / "marks.txt"
        while insist(site.query, LIVE)[0][0] and time.time() < marks.stat().st_mtime + QUIET_SECONDS:
            time.sleep(1)
        done.set()
        for thread in threads:
            thread.join()
        print(f"  the last tenth ran at {rates[-1] / rates[0]:.2f} of the first's rate")
        report(site, work, jobs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
