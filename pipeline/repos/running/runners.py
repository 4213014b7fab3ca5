"""Run a repository's shell commands in a fresh checkout: as a subprocess, or in a bubblewrap sandbox.

runner = Runner("sandbox", fresh_checkout(store, commit, ctx.workdir))
ran = runner.run("make test", timeout=600)
"""

import os
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from brakeline.errors import Refuse
from brakeline.pipeline.repos.git.store import Store
from brakeline.pipeline.repos.running import environment, sandbox
from brakeline.redaction import redact

NAMES = ("local", "sandbox")
OUTPUT_CHARS = 8_000

_SUBREAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("subreaper.py")))
_KEPT_BYTES = 8 * OUTPUT_CHARS  # more than is shown, so that the cut comes after secrets are masked
_CHUNK = 2**20
_LONGEST_MATCH = 200
_LOOK = 0.2
_LAST_CALL = 10.0


@dataclass(frozen=True)
class Ran:
    exit_code: int | None
    """None if it ran out of time. 128 and up: a signal, as a shell reports one."""
    seconds: float
    output: str
    """The end of what it printed, with secrets masked."""
    stdout: bytes | None = None
    """All of its standard output, if `capture` was given and was enough."""
    found: bool = False
    """Whether `look_for` matched anywhere in the output, not only in its end."""

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None


def checked_name(name: str) -> str:
    if name not in NAMES:
        raise Refuse(f"there is no runner {name!r}; the valid ones are: {', '.join(NAMES)}")
    return name


def working() -> list[str]:
    """The runners that work on this machine."""
    return ["local"] if sandbox.problem() else list(NAMES)


def fresh_checkout(store: Store, commit: str, workdir: Path) -> Path:
    """A repository of its own at `commit`, in a new folder of `workdir`. It has no remote and no login."""
    checkout = Path(tempfile.mkdtemp(prefix="", dir=workdir)).resolve() / "checkout"
    store.checkout(commit, checkout)
    return checkout


class Runner:
    """Its commands share the checkout, and a home and a Python that it makes beside the checkout.

    `network` opens the sandbox's; `local` always has the worker's. `passed` names variables to hand on.
    Refuses an unknown name, and a sandbox that does not work here. It never falls back.
    """

    def __init__(self, name: str, checkout: Path, *, network: bool = False, passed: Iterable[str] = ()):
        if checked_name(name) == "sandbox" and (problem := sandbox.problem()):
            raise Refuse(f"the sandbox runner does not work on this worker: {problem}")
        self.name, self.checkout = name, checkout.resolve()
        scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=self.checkout.parent))
        self._variables = environment.prepare(scratch, passed)
        self._wrapper = (
            sandbox.wrapper([self.checkout, scratch], self._variables, network) if name == "sandbox" else []
        )

    def run(
        self,
        command: str,
        timeout: float,
        *,
        folder: str = "",
        capture: int = 0,
        echo: Callable[[bytes], object] | None = None,
        look_for: str | None = None,
    ) -> Ran:
        """Run `command` with `sh`. However it ends, every process that it started has ended on return.

        It starts in `folder` of the checkout.
        With `capture`, up to that many bytes of standard output are kept apart, whole and unmasked.
        `echo` gets the newest output a few times a second, and is spared the bulk of a flood.
        """
        started = time.monotonic()
        supervisor = subprocess.Popen(
            [*_SUBREAPER, *self._wrapper, "/bin/sh", "-c", command],
            cwd=self.checkout / folder,
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if capture else subprocess.STDOUT,
            start_new_session=True,
        )
        with supervisor, _Output(supervisor, capture, echo, look_for) as output:
            try:
                while supervisor.poll() is None and (left := started + timeout - time.monotonic()) > 0:
                    output.read(min(left, _LOOK))
                code = supervisor.poll()
            finally:
                _end(supervisor)
                output.finish()
        code = 128 - code if code is not None and code < 0 else code
        return Ran(code, time.monotonic() - started, output.text, output.stdout, output.found)


def _end(supervisor: subprocess.Popen[bytes]) -> None:
    assert supervisor.stdin is not None
    supervisor.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        supervisor.wait(_LAST_CALL)
    if (
        supervisor.returncode is None or supervisor.returncode < 0
    ):  # the command stopped or killed its supervisor
        for pid in psutil.pids():
            with suppress(OSError):
                if pid and os.getsid(pid) == supervisor.pid:
                    os.kill(pid, signal.SIGKILL)


class _Output(selectors.PollSelector):
    """Reads a command's pipes in bounded memory."""

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        capture: int,
        echo: Callable[[bytes], object] | None,
        look_for: str | None,
    ):
        super().__init__()
        for pipe in filter(None, (process.stdout, process.stderr)):
            self.register(pipe, selectors.EVENT_READ, data=bool(capture) and pipe is process.stdout)
        self._process, self._capture, self._echo = process, capture, echo
        self._captured, self._tail = bytearray(), bytearray()
        self._unechoed, self._echoed_at = 0, 0.0
        self._pattern = re.compile(look_for.encode()) if look_for else None
        self.found = False

    def read(self, wait: float) -> None:
        if not self.get_map():  # the pipes close when the supervisor exits
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(wait)
            return
        for pipe, _ in self.select(wait):
            chunk = os.read(pipe.fd, _CHUNK)
            if not chunk:
                self.unregister(pipe.fileobj)
            elif not pipe.data:
                self._keep(chunk)
            elif len(self._captured) <= self._capture:
                self._captured += chunk
        if time.monotonic() > self._echoed_at + _LOOK:
            self._pass_on()

    def _keep(self, chunk: bytes) -> None:
        start = max(0, len(self._tail) - _LONGEST_MATCH)
        self._tail += chunk
        if self._pattern and not self.found:
            self.found = bool(self._pattern.search(self._tail, start))
        del self._tail[:-_KEPT_BYTES]
        self._unechoed += len(chunk)

    def finish(self) -> None:
        self.read(0)  # one chunk holds all that a pipe can
        self._pass_on()

    def _pass_on(self) -> None:
        if self._echo and self._unechoed:
            newest = bytes(self._tail[-self._unechoed :])
            self._unechoed, self._echoed_at = 0, time.monotonic()
            self._echo(newest)

    @property
    def text(self) -> str:
        text = redact(self._tail.decode(errors="replace"))
        return text if len(text) <= OUTPUT_CHARS else "…" + text[1 - OUTPUT_CHARS :]

    @property
    def stdout(self) -> bytes | None:
        return bytes(self._captured) if self._capture and len(self._captured) <= self._capture else None
