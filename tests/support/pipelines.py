"""Pipelines for the tests' workers. Each run appends a line to a file, apart from the ledger."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pydantic

import brakeline
from brakeline import FanOut, Later, Pipeline, Refuse


def _runs_file(job_id):
    return Path(f"{job_id}.runs")  # a site's processes share their working folder


def note(ctx, what=None):
    with _runs_file(ctx.job_id).open("a") as file:
        file.write(f"{what or ctx.attempt_id}\n")


def runs(job_id):
    return _runs_file(job_id).read_text().splitlines() if _runs_file(job_id).exists() else []


def let_go(gate):
    Path(f"{gate}.open").touch()


def _wait_for(gate):
    while not Path(f"{gate}.open").exists():
        time.sleep(0.02)


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


def _fail(ctx, how):
    print("about to fail")
    if how == "raise":
        raise ValueError("no such month")
    if how == "refuse":
        raise Refuse("the invoice is void")
    if how == "later":
        raise Later(0, "the bank is closed")
    if how == "exit":
        sys.exit(7)
    if how == "hard-exit":
        os._exit(9)
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "segfault":
        ctypes.string_at(0)
    if how == "nul":
        raise ValueError("a\0b \udcff")
    if how == "unprintable":
        raise Unprintable
    if how == "secret":
        print(os.environ["BRAKELINE_API_TOKEN"])
        raise ValueError(f"token {os.environ['BRAKELINE_API_TOKEN']} at https://me:hunter22@example.com/")


def act(ctx, data):
    """Wait for `gate`, then `fail` until attempt `until`, and otherwise return the payload."""
    began = time.time()
    note(ctx)
    if "gate" in data:
        _wait_for(data["gate"])
    time.sleep(data.get("sleep", 0))
    if "fail" in data and ctx.attempt < data.get("until", 99):
        _fail(ctx, data["fail"])
    Path(f"{ctx.job_id}.times").write_text(f"{began} {time.time()}")
    return data


def acting(name, phase_options=None, **options):
    pipeline = Pipeline(name, **{"backoff": 0, **options})
    pipeline.phase(**phase_options or {})(act)
    return pipeline


acting("plain", {"max_waits": 2})
acting("stubborn", max_retries=99)
acting("once", max_retries=0)
acting("patient", backoff=60)
acting("limited", limit=2)
acting("elsewhere", queue="slow")
acting("followed", on_end="follower", max_retries=0)
acting("follower", on_end="followed")

three = Pipeline("three", backoff=0)


@three.phase
def first(ctx, data):
    note(ctx, "first")
    return {"seen": ["first"]}


@three.phase
def second(ctx, data):
    act(ctx, ctx.payload)
    return {"seen": [*data["seen"], "second"]}


@three.phase
def third(ctx, data):
    note(ctx, "third")
    return [*data["seen"], "third"]


overdue = Pipeline("overdue", max_retries=0)


@overdue.phase(timeout=1)
def ignore_the_limit(ctx, data):
    note(ctx, os.getpid())
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(3600)


spawner = Pipeline("spawner")


@spawner.phase
def spawn(ctx, data):
    """Starts a child and a daemon, and never looks up."""
    daemon = subprocess.check_output("setsid sleep 3600 >/dev/null 2>&1 & echo $!", shell=True, text=True)
    child = subprocess.Popen(["sleep", "3600"])
    note(ctx, f"{child.pid} {daemon.strip()}")
    child.wait()


greedy = Pipeline("greedy", max_retries=0)


@greedy.phase
def hold_the_gil(ctx, data):
    note(ctx)
    ctypes.PyDLL(None).sleep(data["seconds"])


reporting = Pipeline("reporting")


@reporting.phase
def report(ctx, data):
    logging.getLogger("invoices").info("three of ten")
    ctx.progress(3, 10)
    try:
        while True:
            ctx.check()
            time.sleep(0.01)
    except brakeline.Stopped:
        note(ctx, "noticed")
        raise


unstorable = Pipeline("unstorable", backoff=0)


@unstorable.phase
def make(ctx, data):
    return {"set": {1}, "nan": float("nan"), "huge": "x" * 2**25, "odd": "a\0b \udcff"}[data["kind"]]


fan = Pipeline("fan", backoff=0)


@fan.phase
def spread(ctx, data):
    note(ctx, "spread")
    return FanOut(data.get("to", "plain"), data["children"], partial=data.get("partial", False), carry="kept")


@fan.phase
def gather(ctx, data):
    return {"results": data, "failures": ctx.failures, "carry": ctx.carry}


endless = Pipeline("endless")


@endless.phase
def nest(ctx, data):
    return FanOut("endless", [{}] * data.get("width", 1))


unruly = Pipeline("unruly", max_retries=0)


async def _refuse_in_a_task_group():
    async def refuse():
        raise Refuse("from a task")

    async with asyncio.TaskGroup() as group:
        group.create_task(refuse())


@unruly.phase
def do(ctx, what):
    if what == "take over logging":
        logging.basicConfig(level=logging.ERROR, force=True)
        print("still here")
    if what == "leave a talker":
        subprocess.Popen(
            "until [ -e talk.open ]; do sleep 0.02; done; echo left; touch talked.open", shell=True
        )
    if what == "listen":
        let_go("talk")
        _wait_for("talked")
        logging.getLogger("mine").info("my own line")
    if what == "use a pool":
        with multiprocessing.Pool(2) as pool:
            return pool.map(abs, [-1, -2])
    if what == "run":
        brakeline.run("plain")
    return _refuse_in_a_task_group() if what == "refuse in a task group" else None


def _heartbeats(ctx):
    while True:
        with Path("beats").open("a") as file:
            file.write(f"{ctx.attempt_id}\n")
        print(f"thread of {ctx.attempt_id}")
        time.sleep(0.01)


threaded = Pipeline("threaded", backoff=0, limit=1)


@threaded.phase(timeout=1.5, max_waits=1)
def start_a_thread(ctx, then):
    threading.Thread(target=_heartbeats, args=(ctx,), daemon=True).start()
    note(ctx)
    time.sleep(3600 if then == "hang" else 0.2)
    _fail(ctx, then)


litter = Pipeline("litter", max_retries=0)


@litter.phase
def leave_processes(ctx, then):
    """A daemon, an orphan, a fork, and a child that never stops printing. Two have an empty environment."""
    daemon = subprocess.check_output("setsid sleep 3600 >/dev/null 2>&1 & echo $!", shell=True, text=True)
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(3600,))
    fork.start()
    subprocess.run("/bin/sleep 3600 & echo $! >orphan", shell=True, env={}, check=True)
    orphan = Path("orphan").read_text().strip()
    note(ctx, f"{daemon.strip()} {orphan} {fork.pid} {subprocess.Popen(['/usr/bin/yes'], env={}).pid}")
    _fail(ctx, then)


talker = Pipeline("talker", max_retries=0)


@talker.phase
def talk(ctx, data):
    act(ctx, data)
    for _ in range(data.get("lines", 1)):
        print("x" * 9999)
        logging.getLogger("talker").info("y" * 9999)
    for _ in range(data.get("tracebacks", 0)):
        logging.getLogger("talker").error("bad row", exc_info=ValueError("z" * 9999))
    subprocess.run(["echo", "the last word"], check=True)


def _watchful(ctx, data):
    note(ctx, f"start {ctx.attempt}")
    try:
        while not Path("go.open").exists():
            ctx.check()
            time.sleep(0.01)
    except brakeline.Stopped:
        note(ctx, f"noticed {ctx.attempt}")
        raise


Pipeline("watchful", backoff=0).phase(_watchful)
Pipeline("watchful_alone", backoff=0, limit=1).phase(_watchful)
acting("alone", limit=1)

bulky = Pipeline("bulky")


@bulky.phase
def inflate(ctx, data):
    note(ctx)
    return "x" * (15 * 2**20)


class Invoice(pydantic.BaseModel):
    month: str
    copies: int = 1


typed = Pipeline("typed", payload=Invoice)


@typed.phase
def bill(ctx, data):
    note(ctx)
    return data
