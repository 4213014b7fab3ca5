"""Time every page and list, and the webhook, on a large ledger.

    python -m benchmarks.web_speed [--jobs 100000] [--requests 21] [--days 1] [--only embedded|cluster]
                                   [--pipelines 8] [--receipts 10] [--queued 2000] [--no-prune]

The ledger is written directly: half of the jobs in one pipeline, a tenth failed, some queued, one fan-out of
10,000 children, 2,000 items with 4,000 checks, 50 repositories with 400 scans each, and a review of 20,000
lines. With `--days 1` every job is inside the charts, which is their worst case. Requests go over HTTP to a
real `brakeline web`, one at a time. The peer, in the same run, is the same server's health check.
"""

import argparse
import hmac
import itertools
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import sqlalchemy as sa

import brakeline
from brakeline.api import retention
from brakeline.core.policy import Policy
from brakeline.ledger import tables
from brakeline.ledger.database import transaction
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.options import Config
from brakeline.pipeline.scan import tables as scan_tables
from brakeline.pipeline.verify import tables as verify_tables
from tests.support.processes import free_port
from tests.support.servers import Postgres, Redis
from tests.support.site import open_site

SECRET, COMMIT = "benchmark-secret", "c" * 40
WIDE, CHECKS = 10_000, 4_000
LOG = "a line that the phase logged\n" * 7
DOCUMENT = json.dumps({"customer": 8812, "note": "x" * 200})
PATHS = [
    "/health/ready",
    "/",
    "/jobs",
    "/jobs?status=failed",
    "/jobs?status=running",
    "/jobs?status=cancelled&pipeline=pipeline-3",
    "/jobs?retrying=1",
    "/jobs?search=job-77-retry2",
    "/jobs?search=matches-nothing",
    "/jobs?parent=job-0",
    "/jobs?cursor={cursor}",
    "/jobs/job-77",
    "/jobs/job-0",
    "/jobs/job-1/diff",
    "/failures",
    "/pipelines",
    "/pipelines/pipeline-0",
    "/pipelines/pipeline-3",
    "/jobs?pipeline=pipeline-3",
    "/board",
    "/board/item?key=item-5",
    "/repos",
    "/repos/repo-1",
    "/api/jobs?limit=500",
    "/api/jobs/job-77",
    "/api/jobs/job-0",
    "/api/items",
    "/api/repos",
    "/api/retries",
    "/api/status",
    "/metrics",
]


def job_rows(count: int, days: float, pipelines: int, queued: int) -> Iterator[dict]:
    now, chance = time.time(), random.Random(1)
    wide = range(count // 2, count // 2 + min(WIDE, count // 10))
    for number in range(count):
        at = now - 60 - days * 82_000 * (1 - (wide[0] if number in wide else number) / count)
        pipeline = (
            "review"
            if number == 1
            else "verify"
            if 100 <= number < 100 + CHECKS
            else f"pipeline-{chance.choice((0, chance.randrange(pipelines)))}"
        )
        status = "failed" if number % 10 == 7 or number == 1 or pipeline == "verify" else "succeeded"
        row = {"id": f"job-{number}", "root_id": f"job-{number}", "parent_id": None, "depth": 0, "version": 9}
        row |= {"pipeline": pipeline, "policy": Policy(pipeline, "first", pipeline, 2, 60, 86_400).stored}
        row |= {
            "phase": "last",
            "attempt": chance.choice((1, 1, 1, 2, 3)),
            "cap": 3,
            "waits": 0,
            "priority": 0,
        }
        row |= {
            "status": status,
            "created_at": at,
            "due_at": at,
            "ended_at": at + 30,
            "reason": None,
            "error": None,
            "failure_group": None,
        }
        if number >= count - queued:
            row |= {"status": "queued", "ended_at": None}
        elif status == "failed":
            row |= {"reason": "retries_exhausted", "error": "ValueError: no such month"}
            row["failure_group"] = "" if number in wide else pipeline
        if number in wide:
            row |= {"id": f"job-0~1.{number}", "root_id": "job-0", "parent_id": "job-0", "depth": 1}
        yield row | {"payload": DOCUMENT, "data": DOCUMENT}


def fill(options: argparse.Namespace) -> None:
    now, jobs = time.time(), job_rows(options.jobs, options.days, options.pipelines, options.queued)
    while some := list(itertools.islice(jobs, 2_000)):
        runs = [
            {
                "job_id": job["id"],
                "attempt": job["attempt"],
                "phase": f"phase{step}",
                "worker": "worker-1@host",
            }
            | {
                "started_at": job["created_at"] + step,
                "finished_at": job["created_at"] + step + 1,
                "log": LOG,
            }
            | {"outcome": "error" if job["error"] and step == options.receipts - 1 else "ok"}
            for job in some
            for step in range(options.receipts)
        ]
        with transaction() as tx:
            tx.execute(sa.insert(tables.jobs), some)
            tx.execute(sa.insert(tables.receipts), runs)
    for number in range(50):
        brakeline.add_repo(f"repo-{number}", f"https://github.com/acme/repo-{number}.git")
    board = {"board": "main", "repo": "repo-1", "commit": COMMIT, "series": 1, "done_at": now}
    figures = {"scope": "usual", "commit": COMMIT, "files": 900, "lines": 90_000}
    with transaction() as tx:
        tx.execute(
            sa.insert(verify_tables.items),
            [board | {"id": n, "key": f"item-{n}"} for n in range(CHECKS // 2)],
        )
        # Half of the items have three strikes, and half have one.
        owners = [n for n in range(CHECKS // 2) for _ in range(1 + 2 * (n % 2))]
        checks = [
            {"job_id": f"job-{100 + at}", "item_id": n, "series": 1, "commit": COMMIT}
            for at, n in enumerate(owners)
        ]
        tx.execute(sa.insert(verify_tables.checks), checks)
        scans = [
            figures
            | {
                "repo": f"repo-{repo}",
                "job_id": f"scan-{day}",
                "scanned_at": now - day * 86_400,
                "duplicated_lines": 5_000 + day,
            }
            for repo in range(50)
            for day in range(400)
        ]
        tx.execute(sa.insert(scan_tables.scans), scans)
    patch = "@@ -0,0 +1,100 @@\n" + "+    total += row.amount * row.rate - row.discount\n" * 100
    files = [FileDiff(f"src/{n}.py", f"src/{n}.py", "added", patch) for n in range(200)]
    Change(Repository.named("repo-1"), COMMIT, COMMIT, COMMIT, Config(), files).store("job-1")


def deliver(client: httpx.Client) -> httpx.Response:
    """A new pull request each time, so that each delivery stores a job."""
    repo = {"full_name": "acme/repo-1"}
    side = {"sha": os.urandom(20).hex(), "ref": "main", "repo": repo}
    pull = {"number": random.randrange(1, 10**9), "state": "open", "updated_at": "2026-01-01T00:00:00Z"}
    event = {"action": "opened", "repository": repo, "pull_request": pull | {"head": side, "base": side}}
    body = json.dumps(event | {"the rest of a real event": "x" * 25_000}).encode()
    signature = "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest()
    headers = {"x-github-event": "pull_request", "x-github-delivery": os.urandom(8).hex()}
    answer = client.post(
        "/webhooks/github", content=body, headers=headers | {"x-hub-signature-256": signature}
    )
    assert answer.status_code == 202, answer.text
    return answer


def timed(name: str, ask: Callable[[], httpx.Response], count: int, server: psutil.Process) -> None:
    seconds, spent = [], sum(server.cpu_times()[:2])
    for _ in range(count):
        started = time.perf_counter()
        ask().raise_for_status()
        seconds.append(time.perf_counter() - started)
    spent = (sum(server.cpu_times()[:2]) - spent) / count
    figures = (statistics.median(seconds), seconds[0], max(seconds), spent)
    print(f"{name:45}" + "".join(f"{1000 * each:9.0f}" for each in figures), flush=True)


def measure(size: str, options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder, servers = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        if size == "cluster":
            servers = [Postgres(durable=True), Redis(folder)]
            stack.callback(servers[0].remove)
            stack.callback(servers[1].teardown)
        site = stack.enter_context(open_site(folder, *servers, github_webhook_secret=SECRET))
        fill(options)
        if servers:  # as autovacuum would have by now
            servers[0].query("VACUUM ANALYZE", site.settings["database_url"].rpartition("/")[2])
        port = free_port()
        server = psutil.Process(site.start("web", f"--port={port}", ready="dashboard is at").pid)
        client = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        )
        cursor = ""
        for _ in range(min(20, options.jobs // 5_000)):
            cursor = client.get("/api/jobs", params={"limit": 500, "cursor": cursor}).json()["next_cursor"]
        print(
            f"\n{size}, load {os.getloadavg()[0]:.1f}; in ms".ljust(46)
            + "   median    first  slowest  web CPU"
        )
        for path in PATHS:
            timed(path, lambda path=path: client.get(path.format(cursor=cursor)), options.requests, server)
        timed("POST /webhooks/github", lambda: deliver(client), options.requests, server)
        if options.prune:
            started, removed = time.perf_counter(), retention.prune(0)
            took = time.perf_counter() - started
            print(f"pruning {removed['jobs']:,} jobs and {removed['receipts']:,} receipts: {took:.0f} s")
        print(f"load at the end: {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--requests", type=int, default=21)
    parser.add_argument("--days", type=float, default=1)
    parser.add_argument("--pipelines", type=int, default=8)
    parser.add_argument("--receipts", type=int, default=10)
    parser.add_argument("--queued", type=int, default=2_000)
    parser.add_argument("--prune", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--only", choices=["embedded", "cluster"])
    options = parser.parse_args()
    for size in [options.only] if options.only else ["embedded", "cluster"]:
        measure(size, options)


if __name__ == "__main__":
    main()
