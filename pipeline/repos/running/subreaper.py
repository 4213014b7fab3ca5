"""Runs one command, and outlives every process that the command starts.

This is a script, in a process of its own. Its standard input is a pipe that nobody writes to. When that
closes, because the runner's time is up or the worker has died, the command is ended.
"""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def _kill(*targets: int) -> None:
    for target in targets:
        with suppress(OSError):
            os.kill(target, signal.SIGKILL)


def main(command: list[str]) -> int:
    if sys.platform == "linux":
        # Orphans become our children, so a daemon that leaves its session and environment is still found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.posix_spawn(
        command[0],
        command,
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setpgroup=0,
        setsigmask=(),
        setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
    )

    def end_when_abandoned() -> None:
        os.read(0, 1)
        _kill(-child, child)

    signal.signal(signal.SIGTERM, lambda *_: _kill(-child, child))
    threading.Thread(target=end_when_abandoned, daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    _kill(-child)
    # Each death hands us the next generation. The runner bounds the wait for one that will not die.
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _kill(*_children())
                os.wait()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code  # as a shell reports a signal


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))
