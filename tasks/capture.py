"""Sends all that a phase prints or logs, and all that its subprocesses print, to its receipt."""

import faulthandler
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

log = logging.getLogger("brakeline.output")


class _Printed(io.RawIOBase):
    """Logs what is printed, so that it shows in the worker's log too, beside the job's id."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._workers_log = logging.getLogger().handlers[:1]

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def write(self, data: Any) -> int:
        os.write(self._fd, data)
        if text := bytes(data).decode(errors="replace").rstrip():
            record = log.makeRecord(log.name, logging.INFO, "", 0, text, (), None)
            # To the worker's own handler alone: another might print, and so come back here.
            for handler in self._workers_log:
                handler.handle(record)
        return len(data)


def _stream(fd: int) -> io.TextIOWrapper:
    buffered = io.BufferedWriter(_Printed(fd))
    return io.TextIOWrapper(buffered, "utf-8", "backslashreplace", line_buffering=True)


class Capture:
    """One a pool process. It writes straight to a file, so a crash loses no line."""

    def __init__(self, log_fd: int) -> None:
        self._log_fd = log_fd
        self._kept = os.dup(1), os.dup(2)
        self._streams = _stream(1), _stream(2)
        self._handler = logging.StreamHandler(
            os.fdopen(log_fd, "w", encoding="utf-8", errors="backslashreplace", closefd=False)
        )
        self._handler.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
        faulthandler.enable(log_fd)  # a segmentation fault leaves its Python stack

    @contextmanager
    def active(self) -> Iterator[None]:
        root = logging.getLogger()
        before, handlers, level = (sys.stdout, sys.stderr), root.handlers[:], root.level
        if any(stream.closed for stream in self._streams):
            self._streams = _stream(1), _stream(2)
        for fd in (1, 2):
            os.dup2(self._log_fd, fd)
        sys.stdout, sys.stderr = self._streams
        root.addHandler(self._handler)
        try:
            yield
        finally:
            root.handlers = handlers  # whatever the phase did to logging ends with it
            if root.level != level:
                root.setLevel(level)
            for stream in self._streams:
                with suppress(Exception):
                    stream.flush()
            sys.stdout, sys.stderr = before
            for fd, kept in enumerate(self._kept, start=1):
                os.dup2(kept, fd)
