"""Finds and ends the processes that a run started."""

import os
import signal
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from brakeline.core.context import RUN_VARIABLE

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


def own_children() -> set[psutil.Process]:
    try:
        with suppress(AttributeError):  # macOS lacks it
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # spares most runs the walk below
    except ChildProcessError:
        return set()
    return set(filter(is_alive, psutil.Process().children()))


def note(folder: Path, processes: Iterable[psutil.Process]) -> None:
    """For `noted`, since one that lacks the run's variable cannot be found once its parent has gone."""
    for process in processes:
        with suppress(OSError):
            (folder / f"{process.pid}.left").touch()


def noted(folder: Path) -> set[psutil.Process]:
    """Those noted since the last call, which must come soon: an id can be used again."""
    found = set()
    for path in folder.glob("*.left"):
        with suppress(OSError, psutil.Error):
            path.unlink()
            found.add(psutil.Process(int(path.stem)))
    return found


def _marked(token: str, pipes: Collection[int]) -> set[psutil.Process]:
    """Those that inherited the run's variable or its output, which finds one whose parent has gone."""
    found, outputs = set(), {f"pipe:[{inode}]" for inode in pipes}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(RUN_VARIABLE, "").startswith(token):
                found.add(process)
        for fd in (1, 2) if outputs else ():
            with suppress(OSError):
                if str(Path(f"/proc/{process.pid}/fd/{fd}").readlink()) in outputs:
                    found.add(process)
    return found


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil refuses if the id now belongs to another process
            process.send_signal(number)


def kill(known: Iterable[psutil.Process], token: str | None = None, pipes: Collection[int] = ()) -> None:
    """Kill these, their descendants, and all that carry the run's token. A worker's id starts its tokens."""
    doomed: set[psutil.Process] = set()
    found = set(known)
    # Frozen first, so that none starts another between being listed and being killed.
    for _ in range(_SWEEPS):
        send(found, signal.SIGSTOP)
        doomed |= found
        found = (
            set().union(*map(descendants, filter(is_alive, found)), _marked(token, pipes) if token else ())
            - doomed
        )
        if not found:
            break
    send(doomed | found, signal.SIGKILL)
