"""Sends all that a phase prints or logs, and all that its subprocesses print, to its receipt."""

import faulthandler
import io
import logging
import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from brakeline import logs
from brakeline.redaction import redact

log = logging.getLogger(logs.PRINTED)

WORKERS_LOG_CHARS = 2**20  # that one run may add to the worker's own log
_LINE_OVERHEAD = 200  # a line's time and fields


def _write(fd: int, data: Any) -> None:
    rest = memoryview(data)
    with suppress(OSError):
        while rest:
            try:
                rest = rest[os.write(fd, rest) :]
            except BlockingIOError:  # a subprocess made the pipe non-blocking
                select.select([], [fd], [])


class _Console(io.TextIOBase):
    """The worker's own output, for an application's log handler: during a run, `fd` leads to the receipt."""

    def __init__(self, fd: int, kept: int, fits: Callable[[str], bool]) -> None:
        self._fd, self._kept, self._fits = fd, kept, fits

    def fileno(self) -> int:
        return self._fd

    def write(self, text: str) -> int:
        if self._fits(text):
            _write(self._kept, redact(text).encode(errors="backslashreplace"))
        return len(text)


class _Printed(io.RawIOBase):
    """Logs what is printed, so that it shows in the worker's log too, beside the job's id."""

    def __init__(self, fd: int, workers_log: list[logging.Handler]) -> None:
        self._fd, self._workers_log = fd, workers_log

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def write(self, data: Any) -> int:
        _write(self._fd, data)
        if self._workers_log and (
            text := bytes(data[: WORKERS_LOG_CHARS + 1]).decode(errors="replace").rstrip()
        ):
            record = log.makeRecord(log.name, logging.INFO, "", 0, text, (), None)
            # To the worker's own handler alone: another might print, and so come back here.
            self._workers_log[0].handle(record)
        return len(data)


class Capture:
    """One a pool process. It writes each line straight to the run's pipe, so a crash loses none."""

    def __init__(self) -> None:
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self._log_fd = os.dup(self._nowhere)
        self._kept = os.dup(1), os.dup(2)
        self._workers_log = logs.own_handlers()
        self._room = 0
        self._streams = self._stream(1), self._stream(2)
        self._handler = logging.StreamHandler(
            os.fdopen(self._log_fd, "w", encoding="utf-8", errors="backslashreplace", closefd=False)
        )
        self._handler.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
        faulthandler.enable(self._log_fd)  # a segmentation fault leaves its Python stack

    def _stream(self, fd: int) -> io.TextIOWrapper:
        buffered = io.BufferedWriter(_Printed(fd, self._workers_log))
        return io.TextIOWrapper(buffered, "utf-8", "backslashreplace", line_buffering=True)

    def _fits_workers_log(self, record: logging.LogRecord) -> bool:
        if self._room < 0:
            return False
        text = ""
        with suppress(Exception):  # arguments that do not fit their format are the handler's to report
            has_stack = record.exc_info or record.stack_info
            text = self._workers_log[0].format(record) if has_stack else record.getMessage()
        return self._fits(text)

    def _fits(self, text: str) -> bool:
        if self._room < 0:
            return False
        self._room -= len(text) + _LINE_OVERHEAD
        if self._room < 0:
            text = "this run has filled its share of the worker's log; its receipt keeps its last lines"
            for handler in self._workers_log:
                handler.emit(log.makeRecord(log.name, logging.WARNING, "", 0, text, (), None))
        return self._room >= 0

    @contextmanager
    def _applications_handlers(self) -> Iterator[None]:
        """Their lines go on reaching the worker's output, and reach the receipt once."""
        streams: dict[Any, Any] = {}
        last_stops: set[logging.Logger] = set()
        loggers: list[Any] = [logging.root, *logging.root.manager.loggerDict.values()]
        for logger in [each for each in loggers if getattr(each, "handlers", None)]:
            for handler in logs.console_handlers(logger):
                fd = streams.setdefault(handler, handler.stream).fileno()
                handler.stream = _Console(fd, self._kept[fd - 1], self._fits)
                last_stops |= {each for each in logs.propagation(logger) if not each.propagate}
        for logger in last_stops:
            logger.addHandler(self._handler)
        try:
            yield
        finally:
            for logger in last_stops:
                logger.removeHandler(self._handler)
            for handler, stream in streams.items():
                handler.stream = stream

    @contextmanager
    def active(self, pipe: int) -> Iterator[None]:
        """Takes over `pipe`, and closes it."""
        root = logging.getLogger()
        before, handlers, level = (sys.stdout, sys.stderr), root.handlers[:], root.level
        if any(stream.closed for stream in self._streams):
            self._streams = self._stream(1), self._stream(2)
        for fd in (1, 2, self._log_fd):
            os.dup2(pipe, fd, inheritable=fd != self._log_fd)
        os.close(pipe)
        sys.stdout, sys.stderr = self._streams
        root.addHandler(self._handler)
        self._room = WORKERS_LOG_CHARS
        for handler in self._workers_log:
            handler.addFilter(self._fits_workers_log)
        try:
            with self._applications_handlers():
                yield
        finally:
            root.handlers = handlers  # whatever the phase did to logging ends with it
            if root.level != level:
                root.setLevel(level)
            for stream in self._streams:
                with suppress(Exception):
                    stream.flush()
            for handler in self._workers_log:
                handler.removeFilter(self._fits_workers_log)
            sys.stdout, sys.stderr = before
            for fd, kept in enumerate(self._kept, start=1):
                os.dup2(kept, fd)
            os.dup2(self._nowhere, self._log_fd, inheritable=False)
