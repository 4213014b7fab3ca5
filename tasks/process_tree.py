"""Finds and ends the processes that a run started."""

import signal
from collections.abc import Iterable
from contextlib import suppress

import psutil

from brakeline.pipeline.context import RUN_VARIABLE

_SWEEPS = 5


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def descendants(process: psutil.Process) -> set[psutil.Process]:
    try:
        return set(process.children(recursive=True))
    except psutil.Error:
        return set()


def _marked(token: str) -> set[psutil.Process]:
    """Those that inherited the run's variable, which finds a daemon whose parent has gone."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(RUN_VARIABLE) == token:
                found.add(process)
    return found


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil refuses if the id now belongs to another process
            process.send_signal(number)


def kill(known: Iterable[psutil.Process], token: str | None = None) -> None:
    """Kill these, their descendants, and all that carry the run's token."""
    doomed: set[psutil.Process] = set()
    found = set(known)
    # Frozen first, so that none starts another between being listed and being killed.
    for _ in range(_SWEEPS):
        send(found, signal.SIGSTOP)
        doomed |= found
        found = (
            set().union(*map(descendants, filter(is_alive, found)), _marked(token) if token else ()) - doomed
        )
        if not found:
            break
    send(doomed | found, signal.SIGKILL)
