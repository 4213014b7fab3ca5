"""10,000 jobs while workers, Redis and PostgreSQL are killed at random; then Celery, protected and plain.

python -m benchmarks.soak [brakeline] [protected] [celery]
"""

import importlib
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from operator import ne
from pathlib import Path

import brakeline
from brakeline.api import schedules
from brakeline.testing import GitRepo
from tests.support.servers import Postgres, Redis
from tests.support.site import BRAKELINE, open_site

JOBS, EACH_BUILT_IN, WORKERS, SEED = 10_000, 20, 3, 1
FAULTS, SECONDS_A_FAULT, DOWN_SECONDS = 30, 8, 3
QUIET_SECONDS = 150  # with no run, after which whatever has not ended is counted as lost
ORDERS = 500
WORK = "benchmarks.soak_work"
LIVE = "SELECT count(*) FROM brakeline_jobs WHERE ended_at IS NULL"
CODE = Path(__file__).read_text()


@contextmanager
def servers():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres, redis = Postgres(durable=True), Redis(folder, durable=True)
        stack.callback(postgres.remove)
        stack.callback(redis.teardown)
        site = stack.enter_context(open_site(folder, postgres, redis, imports=WORK))
        site.configure(sweep_seconds=3, sweep_cooldown_seconds=0, log_level="warning")
        site.postgres, site.redis = postgres, redis
        site.query = lambda sql: postgres.query(sql, site.settings["database_url"].rpartition("/")[2])
        yield site
        while site.processes:
            site.processes.pop().teardown()


def insist(action, *args, **options):
    """As a caller would: try again until the submit is accepted."""
    for _ in range(600):
        with suppress(Exception):
            return action(*args, **options)
        time.sleep(0.1)
    return action(*args, **options)


def through_faults(site, command, submit, is_done):
    """Feed the jobs in through the faults, restarting each worker that dies, and wait for the last."""
    workers = [site.spawn(command(n), home=site.folder / f"home{n}") for n in range(WORKERS)]
    chance, exits = random.Random(SEED), Counter()
    plan = [chance.choice([chance.choice(workers)] * 2 + [site.redis, site.postgres]) for _ in range(FAULTS)]

    def feed():
        started = time.monotonic()
        for number in range(JOBS):
            time.sleep(max(0, started + number * FAULTS * SECONDS_A_FAULT / JOBS - time.monotonic()))
            insist(submit, number)

    def supervise(seconds, but=None):
        time.sleep(seconds)
        for worker in workers:
            if worker is not but and worker.status != "running":
                exits[worker.logs().strip().rpartition("\n")[2][:45]] += 1
                worker.restart()

    feeder = threading.Thread(target=feed)
    feeder.start()
    for victim in plan:
        supervise(SECONDS_A_FAULT - DOWN_SECONDS)
        victim.teardown()
        supervise(DOWN_SECONDS, but=victim)
        victim.start().ready()
    runs = site.folder / "runs.txt"
    while feeder.is_alive() or not (is_done() or time.time() - runs.stat().st_mtime > QUIET_SECONDS):
        supervise(2)
    killed = Counter("workers" if victim in workers else victim.name for victim in plan)
    print(f"  killed: {dict(killed)}")
    print(f"  workers that exited by themselves, by their last words: {dict(exits)}")
    most = Counter(runs.read_text().splitlines()).most_common(1)[0][1]
    print(f"  most runs of one phase of one job: {most}")


def report_flow(site):
    """From the phases' own lines, but for the slots and the rate."""
    lines = [line.split() for line in (site.folder / "orders.txt").read_text().splitlines()]
    steps = [(partition, int(number)) for partition, number, what in lines if what != "undo"]
    by_partition = sorted(steps, key=lambda step: step[0])
    print(f"  orders that ran out of their partition's order: {sum(map(ne, by_partition, sorted(steps)))}")
    last = {int(number): what for _, number, what in lines}
    wrong = sum(last.get(n) != ("pay" if n % 3 else "undo") for n in range(0, JOBS, JOBS // ORDERS))
    print(f"  orders that were not paid if signalled, or else undone: {wrong} of {ORDERS}")
    slots = [
        slot for (slot,) in site.query("SELECT scheduled_for FROM brakeline_jobs WHERE pipeline = 'clock'")
    ]
    print(
        f"  schedule: {max(slots) - min(slots) + 1:.0f} slots, {len(slots)} jobs, {len(set(slots))} distinct"
    )
    ran = "SELECT started_at FROM brakeline_receipts WHERE job_id ~ '^order-[0-9]+$' AND worker IS NOT NULL"
    starts = [at for (at,) in site.query(ran)]
    most = max(sum(at <= each < at + 0.99 for each in starts) for at in starts)
    print(f"  most starts in a second, at a rate of 20: {most}")


def on_brakeline(site, work):
    repo = GitRepo(site.folder / "repo")
    base = repo.commit({"a.py": CODE, "brakeline.toml": '[verify]\nsteps = ["test -f b.py"]\n'})
    repo.commit({"b.py": CODE})
    brakeline.add_repo("soak", repo.url)
    beats = [site.start("beat") for _ in range(2)]

    def submit(number):
        if number % (JOBS // ORDERS) == 0:
            order = work.orders.submit(number, job_id=f"order-{number}", partition=number % 7)
            if number % 3 and order.ended_at is None:
                order.signal("paid")
        if number % (JOBS // FAULTS) == 0:
            beats[number % 2].kill()
            beats[number % 2].restart()
        work.soak.submit(number, job_id=f"soak-{number}")
        if number % (JOBS // EACH_BUILT_IN) == 0:
            brakeline.submit("scan", {"repos": ["soak"]}, job_id=f"scan-{number}")
            brakeline.submit("review", {"repo": "soak", "base": base}, job_id=f"review-{number}")
            brakeline.mark_done(f"item-{number}", "soak")

    def is_done():
        insist(schedules.pause, "clock")
        live = site.query(LIVE)[0][0]
        return not live and all(item.hold == "gave_up" for item in brakeline.list_items(state="done"))

    through_faults(site, lambda n: [*BRAKELINE, "worker", "--concurrency=2"], submit, is_done)
    ended = site.query(
        "SELECT pipeline, status, count(*), max(attempt) FROM brakeline_jobs GROUP BY 1, 2 ORDER BY 1"
    )
    for pipeline, status, count, attempts in ended:
        print(f"  {pipeline}: {count} {status}, in at most {attempts} attempts")
    print(f"  items: {dict(Counter(item.state for item in brakeline.list_items()))}")
    report_flow(site)
    twice = "SELECT 1 FROM brakeline_receipts WHERE outcome = 'ok' GROUP BY job_id, phase HAVING count(*) > 1"
    done = "SELECT payload::int FROM brakeline_jobs WHERE pipeline = 'soak' AND status = 'succeeded'"
    return {number for (number,) in site.query(done)}, len(site.query(twice))


def on_protected(site, work):
    """The same app as plain Celery's, with the one line."""
    os.environ["SOAK_PROTECTED"] = "1"
    try:
        return on_celery(site, importlib.reload(work), lambda: not site.query(LIVE)[0][0])
    finally:
        del os.environ["SOAK_PROTECTED"]


def on_celery(site, work, is_done=lambda: False):
    site.query("CREATE TABLE results (number int)")
    command = [sys.executable, "-m", "celery", "-A", f"{WORK}:app", "worker", "-c", "2", "-n"]
    through_faults(site, lambda n: [*command, f"plain{n}"], work.submit_to_celery, is_done)
    recorded = Counter(number for (number,) in site.query("SELECT number FROM results"))
    return set(recorded), sum(count > 1 for count in recorded.values())


if __name__ == "__main__":
    contenders = {"brakeline": on_brakeline, "protected": on_protected, "celery": on_celery}
    for name in sys.argv[1:] or contenders:
        print(name, flush=True)
        with servers() as site:
            work = importlib.reload(importlib.import_module(WORK))  # its Celery app reads this run's broker
            succeeded, twice = contenders[name](site, work)
        able = {number for number in range(JOBS) if work.kind_of(number) in ("healthy", "fails once")}
        print(f"  of {len(able)} jobs that can succeed, {len(able - succeeded)} did not")
        print(f"  results recorded twice: {twice}", flush=True)
