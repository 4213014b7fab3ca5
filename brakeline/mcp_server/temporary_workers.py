"""Brings a worker for a job that no worker serves, as the command line does.

That takes a fork, which is not safe among the server's threads. So each is a process of its own, which
runs this module.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

from brakeline import logs
from brakeline.api.browsing import is_served
from brakeline.api.jobs import Job
from brakeline.api.running import JobRunner

AT_ONCE = 4  # another job waits until a tool asks about it again

_lock = threading.Lock()
_attending: dict[str, subprocess.Popen[bytes]] = {}


def attend(job: Job) -> None:
    if is_served(job):
        return
    with _lock:
        for ended in [job_id for job_id, process in _attending.items() if process.poll() is not None]:
            del _attending[ended]
        if job.id not in _attending and len(_attending) < AT_ONCE:
            _attending[job.id] = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, job.id, str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # the server's own carries the protocol
            )


def _wait_for(job_id: str, server: int) -> None:
    """Until the job ends or the server does. The job then stays in the ledger, for the next worker."""

    def leave_with_the_server() -> None:
        if os.getppid() != server:
            raise SystemExit

    logs.configure(quiet=True)
    with suppress(KeyboardInterrupt), JobRunner() as runner:
        runner.wait_for([job_id], watch=leave_with_the_server)


if __name__ == "__main__":
    _wait_for(sys.argv[1], int(sys.argv[2]))
