"""Keeps the parts of `brakeline up` running, within a bound."""

import ctypes
import logging
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass, field

from brakeline import logs
from brakeline.cli import JOB_FAILED
from brakeline.errors import InvalidInput
from brakeline.settings import settings

log = logging.getLogger(__name__)

RESTARTS = 5  # of one part; it earns them back by staying up
_HEALTHY_AFTER = 3600.0
_STOP_MARGIN = 30.0
_PR_SET_PDEATHSIG = 1


def _end_with_parent() -> None:
    """So that killing `up` leaves no part behind."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


@dataclass
class Part:
    command: str
    arguments: list[str] = field(default_factory=list)
    port: int | None = None
    url: str | None = None  # for a part that checks its own port
    process: subprocess.Popen[bytes] | None = None
    deaths: int = 0
    started_at: float = 0.0
    start_at: float = 0.0

    def check_port(self) -> None:
        try:
            if self.port is not None:
                socket.create_server(("127.0.0.1", self.port)).close()
        except OSError as error:
            raise InvalidInput(
                f"{self.command} cannot listen on port {self.port}: {error.strerror}"
            ) from None

    def tend(self) -> bool:
        """Start it if it is time to. False once it has died too often."""
        now = time.monotonic()
        if self.process is not None and (code := self.process.poll()) is not None:
            self.process = None
            self.deaths = 1 if now - self.started_at > _HEALTHY_AFTER else self.deaths + 1
            if self.deaths > RESTARTS:
                log.error("gave up: %s died %d times, last with code %d", self.command, self.deaths, code)
                return False
            self.start_at = now + 0.25 * 2 ** (self.deaths - 1)
            log.warning("%s exited with code %d; restart %d of %d", self.command, code, self.deaths, RESTARTS)
        if self.process is None and now >= self.start_at:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "brakeline", self.command, *self.arguments],
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C reaches it once, through the supervisor
                preexec_fn=_end_with_parent,
            )
            self.started_at = now
            url = f"http://127.0.0.1:{self.port}" if self.port else self.url
            address = f" at {url}" if url else ""
            print(f"{self.command}: process {self.process.pid}{address}", flush=True)
        return True


def supervise(parts: list[Part]) -> int:
    """Run until a signal arrives or a part runs out of restarts, and return the exit code."""
    logs.configure()
    for part in parts:
        part.check_port()
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _frame: signals.append(number))
    healthy = True
    while healthy and not signals:
        healthy = all([part.tend() for part in parts])  # noqa: C419 (every part is tended)
        time.sleep(0.1)
    _stop([part.process for part in parts if part.process is not None], signals)
    return 0 if healthy else JOB_FAILED


def _stop(processes: list[subprocess.Popen[bytes]], signals: list[int]) -> None:
    signals.clear()
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + settings().shutdown_seconds + _STOP_MARGIN
    while running := [process for process in processes if process.poll() is None]:
        hurry = signal.SIGINT in signals  # a second Ctrl-C
        signals.clear()
        for process in running:
            if time.monotonic() > deadline:
                process.kill()
            elif hurry:
                process.send_signal(signal.SIGINT)
        time.sleep(0.05)
