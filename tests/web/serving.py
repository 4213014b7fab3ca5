"""A real `brakeline web`, and jobs that end through the real ledger without waiting for a worker."""

import re
from contextlib import contextmanager

import httpx

import brakeline
from brakeline.core import verdicts
from brakeline.ledger import settling
from tests.ledger import steps
from tests.support.processes import free_port
from tests.support.waiting import PATIENCE

IMPORTS = "tests.support.pipelines"
TOKEN = "a-token-of-decent-length"
HTML = {"accept": "text/html"}
FAILING = {
    "brakeline.toml": '[verify]\nsteps = ["seq 200; cat out; exit 1"]\n',
    "out": "\x1b[?25l\x1b[31mtwo tests failed\x1b(B\x1b[m\n",
}


@contextmanager
def serving(site, *arguments, **settings):
    """A client of a new server, which is its `process`."""
    port = free_port()
    process = site.start("web", f"--port={port}", *arguments, ready="dashboard is at", **settings)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False) as client:
        client.process, client.port = process, port
        yield client
    assert "Traceback" not in process.logs()


def buttons(page):
    return re.findall(r'<button name="action" value="(\w+)"', page)


def run_once(job_id, verdict=steps.ERROR, log=None):
    settling.settle(steps.claim(job_id), verdict, log)
    return brakeline.get(job_id)


def failed(job_id, error="boom", **policy):
    steps.submit(job_id, **{"max_retries": 0, **policy})
    return run_once(job_id, verdicts.Failed(steps.Outcome.ERROR, error))


def succeeded(job_id, result="1", **policy):
    steps.submit(job_id, **policy)
    return run_once(job_id, verdicts.Finished(result, None))


def fanned_out(job_id, width, partial=False, **policy):
    """The children's ids. Each has one attempt."""
    steps.submit(job_id, **policy)
    once = steps.replace(steps.POLICY, max_retries=0)
    job = run_once(job_id, verdicts.FannedOut(once, [verdicts.Child("{}")] * width, None, partial))
    return [child.id for child in job.children]
