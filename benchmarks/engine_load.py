"""What a backlog, a fan-out, an old snapshot and idleness cost the engine, and what a bulk submit saves.

python -m benchmarks.engine_load [backlog] [fan_out] [snapshot] [idle] [bulk] [cost]
"""

import sys
import time
from contextlib import closing, suppress

import psutil
import psycopg2

import brakeline
from benchmarks.contenders import with_brakeline
from benchmarks.engine_speed import JOBS, ROUNDS, cluster, summary, through_brakeline, timed
from brakeline.ledger import database


def query(site, statement):
    return site.postgres.query(statement, site.settings["database_url"].rpartition("/")[2])


def rate_with(site, pipeline, waiting):
    """Of the first few hundred jobs. Partitioned ones are ten to a partition."""
    site.configure(database_url=site.postgres.new_url())
    database.migrate()
    brakeline.pause(pipeline.name)
    worker = site.start_worker(concurrency=2)
    is_partitioned = pipeline.limits.partition_limit or pipeline.limits.partition_rate
    brakeline.submit_many(pipeline, [{}] * waiting, partition="all" if is_partitioned else None)
    query(
        site,
        f"UPDATE brakeline_jobs SET partition_key = position % {waiting // 10} WHERE partition_key <> ''",
    )
    query(site, "VACUUM ANALYZE")
    brakeline.resume(pipeline.name)
    marks = []
    for wanted in (50, 50 + JOBS):
        while (done := query(site, "SELECT count(*) FROM brakeline_receipts")[0][0]) < wanted:
            time.sleep(0.1)
        marks.append((done, time.perf_counter()))
    worker.teardown()
    return (marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])


def backlog(rounds=3):
    with cluster() as site:
        for name, pipeline in with_brakeline.throttled.items():
            rates = [[rate_with(site, pipeline, count) for count in (1_000, 100_000)] for _ in range(rounds)]
            ratios = [large / small for small, large in rates]
            print(
                f"{name}: {rates[-1][0]:.0f} jobs/s behind 1,000; behind 100,000, {summary(ratios)} of that",
                flush=True,
            )


def fan_out():
    with cluster() as site:
        site.start_worker(concurrency=2)
        through_brakeline(20, with_brakeline.single)
        ratios = [
            timed(through_brakeline, 1, with_brakeline.fanning, 2 * JOBS)
            / timed(through_brakeline, 2 * JOBS, with_brakeline.single)
            for _ in range(ROUNDS)
        ]
    print(f"a fan-out's child takes {summary(ratios)} times as long as a job of one phase")


def snapshot():
    with cluster() as site, closing(psycopg2.connect(site.settings["database_url"])) as other:
        site.start_worker(concurrency=2)
        before = [timed(through_brakeline, JOBS) for _ in range(ROUNDS)]
        other.set_session("REPEATABLE READ")
        other.cursor().execute("SELECT count(*) FROM brakeline_jobs")
        until = time.monotonic() + 120
        while time.monotonic() < until:
            through_brakeline(JOBS)
        ratios = [each / timed(through_brakeline, JOBS) for each in before]
    print(f"after two busy minutes under an old snapshot: {summary(ratios)} of the rate")


def cpu_seconds(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total


def idle(seconds=20):
    with cluster() as site:
        workers = [site.start_worker(concurrency=2) for _ in range(4)]
        through_brakeline(100)
        database.disconnect()
        time.sleep(10)
        processes = [process for each in (*workers, site.postgres) for process in each.tree()]
        before = cpu_seconds(processes)
        time.sleep(seconds)
        share = (cpu_seconds(processes) - before) / seconds
        ((count,),) = query(
            site, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'brakeline'"
        )
    print(f"four idle workers of two slots, with PostgreSQL: {share:.0%} of a core, {count} connections")


def cost(count=2_000):
    """What a job costs PostgreSQL, which is what bounds a ledger however many workers it has."""
    written = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
    pipelines = {"one phase": with_brakeline.single, "three phases": with_brakeline.empty}
    pipelines["under a limit"] = with_brakeline.throttled["limit=4"]
    with cluster() as site:
        site.start_worker(concurrency=2)
        for name, pipeline in pipelines.items():
            through_brakeline(20, pipeline)
            processes = site.postgres.tree()
            before = cpu_seconds(processes), *query(site, written)[0]
            through_brakeline(count, pipeline)
            after = cpu_seconds(processes), *query(site, written)[0]
            cpu, log, size = (float(b - a) / count for a, b in zip(before, after, strict=True))
            print(f"{name}: {1000 * cpu:.1f} ms of CPU, {log:,.0f} bytes of WAL, {size:,.0f} bytes kept")


def bulk():
    with cluster():
        singly = timed(lambda: [with_brakeline.single.submit({"n": n}) for n in range(2_000)]) / 2_000
        payloads = ({"n": n} for n in range(100_000))
        together = timed(brakeline.submit_many, with_brakeline.single, payloads) / 100_000
    print(f"submit_many: {1 / together:,.0f} jobs/s, {singly / together:.1f} times as many as submit")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (backlog, fan_out, snapshot, idle, bulk, cost)}
    for chosen in sys.argv[1:] or parts:
        print(f"{chosen} (load {psutil.getloadavg()[0]:.1f})", flush=True)
        parts[chosen]()
