"""The pipes that carry each run's output to the watchdog.

A pipe needs no disk, so a full one fails no `print`, and it holds only so much, however long a subprocess
goes on writing. Each run has its own, so that what one left behind cannot write in the next one's receipt.
"""

import os
import select
import socket
from collections import deque
from contextlib import suppress

CHUNK = 2**16
_LARGEST_PIPE = 2**20
_MOST_LEFT_OPEN = 256


def read(fd: int) -> bytes | None:
    """What is in the pipe. None once it is empty and has no writer."""
    data = b""
    with suppress(BlockingIOError):
        while len(data) < _LARGEST_PIPE:
            if not (more := os.read(fd, CHUNK)):
                return data or None
            data += more
    return data


class OutputPipes:
    """Made before the pool and the sidecar are forked."""

    def __init__(self) -> None:
        self._receiver, self._sender = socket.socketpair(type=socket.SOCK_DGRAM)
        self._receiver.setblocking(False)
        self._of_process: dict[int, dict[str, int]] = {}
        self._left_open: deque[int] = deque()

    # A pool process's side.

    def open(self, token: str) -> tuple[int, int]:
        """The two ends of a new pipe. The watchdog gets the reading end too, so a crash loses no line."""
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        socket.send_fds(self._sender, [f"{os.getpid()} {token}".encode()], [reader])
        return reader, writer

    # The watchdog's side.

    def wait_for_a_run(self, seconds: float) -> None:
        poller = select.poll()
        poller.register(self._receiver, select.POLLIN)
        poller.poll(seconds * 1000)

    def receive(self) -> None:
        with suppress(BlockingIOError):
            while True:
                text, fds, *_ = socket.recv_fds(self._receiver, 256, 1)
                pid, token = text.decode().split()
                for fd in fds:
                    os.set_inheritable(fd, False)
                    self._of_process.setdefault(int(pid), {})[token] = fd

    def of_run(self, pid: int, token: str | None) -> int | None:
        """The pipe of that process's current run. Its others belong to runs that are over."""
        pipes = self._of_process.pop(pid, {})
        current = pipes.pop(token, None) if token else None
        self._left_open += pipes.values()
        if token and current is not None:
            self._of_process[pid] = {token: current}
        return current

    def left_open(self) -> list[int]:
        """The inodes of the pipes that subprocesses of finished runs still hold."""
        return [os.fstat(fd).st_ino for fd in self._left_open]

    def discard_the_rest(self) -> None:
        """Drop what the subprocesses of finished runs write, and close each pipe once they have gone."""
        for _ in range(len(self._left_open)):
            if read(fd := self._left_open.popleft()) is None:
                os.close(fd)
            else:
                self._left_open.append(fd)
        while len(self._left_open) > _MOST_LEFT_OPEN:
            os.close(self._left_open.popleft())
