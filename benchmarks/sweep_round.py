"""Time one round of the sweep over a board on which every item but the newest is held.

    python -m benchmarks.sweep_round [--items 10000] [--rounds 9]

Each held item has the history that real checks leave: a job, a follow-up and three receipts a check, with
a log on the one that failed. The peer, in the same run, is the obvious walk: one query an item.
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import sqlalchemy as sa

from brakeline import ledger, submission
from brakeline.ledger import NewJob, create_derived, tables
from brakeline.ledger.database import reading, transaction
from brakeline.pipeline.verify import tables as verify_tables
from brakeline.pipeline.verify.ledger import items, strikes
from brakeline.pipeline.verify.sweep import one_round
from tests.support.servers import Postgres, Redis
from tests.support.site import open_site

COMMIT = "c" * 40
LOG = "a line of a failing test run\n" * 70  # 2 kB
# How many strikes the n-th held item has. Fewer than three is a cooldown.
BOARDS: dict[str, Callable[[int], int]] = {"mixed": lambda n: 1 + n % 3, "all given up": lambda _n: 3}


def fill(held: int, strikes_of: Callable[[int], int]) -> None:
    now, policy = time.time(), submission.policy_of("verify")
    board = {"board": strikes.MAIN_BOARD, "repo": "repo", "commit": COMMIT, "series": 1}
    run = {"attempt": 1, "started_at": now, "finished_at": now, "outcome": "ok", "error": None, "log": None}
    failed = run | {"phase": "run", "outcome": "error", "error": "step 1 exited with code 1", "log": LOG}
    for first in range(0, held, 500):
        numbers = range(first, min(held, first + 500))
        checks = {f"verify-{os.urandom(6).hex()}": n for n in numbers for _ in range(strikes_of(n))}
        job_ids = [each for job_id in checks for each in (job_id, f"{job_id}~end2")]
        new_items = [
            board | {"key": f"held-{n}", "done_at": n, "announced_at": now if strikes_of(n) == 3 else None}
            for n in numbers
        ]
        receipts = [
            receipt | {"job_id": job_id + suffix}
            for job_id in checks
            for suffix, receipt in (
                ("", run | {"phase": "plan"}),
                ("", failed),
                ("~end2", run | {"phase": "announce"}),
            )
        ]
        with transaction() as tx:
            made = sa.insert(verify_tables.items).returning(
                verify_tables.items.c.id, sort_by_parameter_order=True
            )
            ids = dict(zip(numbers, tx.execute(made, new_items).scalars(), strict=True))
            create_derived(tx, [NewJob(job_id, policy, "{}") for job_id in job_ids])
            ended = sa.update(tables.jobs).where(tables.jobs.c.id.in_(job_ids))
            tx.execute(ended.values(status="failed", reason="retries_exhausted", ended_at=now))
            tx.execute(sa.insert(tables.receipts), receipts)
            rows = [
                {"job_id": job, "item_id": ids[n], "series": 1, "commit": COMMIT} for job, n in checks.items()
            ]
            tx.execute(sa.insert(verify_tables.checks), rows)
    items.mark_done(strikes.Board(), "free", "repo", COMMIT)


@contextmanager
def counting_queries() -> Iterator[list[str]]:
    seen: list[str] = []

    def note(_connection: object, _cursor: object, statement: str, *_: object) -> None:
        seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


def time_round(held: int) -> tuple[float, int]:
    with counting_queries() as queries:
        began = time.perf_counter()
        started = one_round(attended=True)
        seconds = time.perf_counter() - began
    assert list(started.checks.values()) == ["free"], started
    assert started.counts["cooldown"] + started.counts["gave_up"] == held, started
    ledger.cancel(*started.checks)
    items.release(strikes.Board(), key="free")
    return seconds, len(queries)


def time_peer() -> float:
    setbacks = (
        sa.select(sa.func.count(), sa.func.max(tables.receipts.c.finished_at))
        .join(verify_tables.checks, verify_tables.checks.c.job_id == tables.receipts.c.job_id)
        .where(verify_tables.checks.c.item_id == sa.bindparam("item"), tables.receipts.c.outcome != "ok")
    )
    with transaction() as tx:
        tx.execute(sa.text("ANALYZE"))  # the round has had no statistics; the peer is hopeless without them
    began = time.perf_counter()
    with reading() as tx:
        for item in (
            tx.execute(sa.select(verify_tables.items.c.id).order_by(verify_tables.items.c.done_at))
            .scalars()
            .all()
        ):
            tx.execute(setbacks, {"item": item}).one()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    print("| ledger | board | items | median s | slowest s | queries | peer s | peer / round | load |")
    print("| --- " * 9 + "|")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((postgres := Postgres(durable=True)).remove)
        stack.callback((redis := Redis(folder)).teardown)
        cases = [("mixed", 10), *((name, options.items) for name in BOARDS)]
        for database, servers in (("SQLite", ()), ("PostgreSQL", (postgres, redis))):
            for name, size in cases:
                with open_site(Path(tempfile.mkdtemp(dir=folder)), *servers):
                    fill(size - 1, BOARDS[name])
                    times, queries = zip(*(time_round(size - 1) for _ in range(options.rounds)), strict=True)
                    median, peer = statistics.median(times), time_peer()
                cells = f"{median:.3f} | {max(times):.3f} | {max(queries)} | {peer:.3f} | {peer / median:.1f}"
                print(f"| {database} | {name} | {size:,} | {cells} | {os.getloadavg()[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
