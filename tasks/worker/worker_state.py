"""What the processes of one worker share: who it is, its folder, and a line to its dispatcher."""

import fcntl
import json
import mmap
import os
import secrets
import shutil
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from brakeline.core import registry
from brakeline.core.definition import Pipeline
from brakeline.core.messages import broker_queue_for
from brakeline.errors import InvalidInput
from brakeline.ledger import worker_registry
from brakeline.ledger.outbox import Route
from brakeline.ledger.schedules import version_of
from brakeline.settings import settings
from brakeline.tasks.worker import process_tree
from brakeline.tasks.worker.continuation import Continuation
from brakeline.tasks.worker.disk_check import DiskCheck
from brakeline.tasks.worker.output_pipes import OutputPipes


def new_id() -> str:
    return secrets.token_hex(8)


def _on_queues(queues: Sequence[str]) -> dict[str, Pipeline]:
    known = registry.everything()
    names = {pipeline.queue for pipeline in known.values()}
    # `celery worker -Q` takes the broker's name for a queue.
    wanted = {queue if queue in names else queue.removeprefix(broker_queue_for("")) for queue in queues}
    if unknown := wanted - names:
        raise InvalidInput(
            f"there is no queue {min(unknown)!r}; the known ones are: {', '.join(sorted(names))}"
        )
    return {name: pipeline for name, pipeline in known.items() if not wanted or pipeline.queue in wanted}


def queues_without(wanted: Sequence[str], skipped: Sequence[str]) -> list[str]:
    chosen, left_out = ({each.queue for each in _on_queues(names).values()} for names in (wanted, skipped))
    if chosen <= left_out:
        raise InvalidInput("--skip-queues leaves this worker no queue")
    return sorted(chosen - left_out)


def remove_tree(folder: Path) -> None:
    """Remove a folder even if a run left read-only folders in it."""
    if not folder.exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    pending = [folder]
    while pending:
        with suppress(OSError):
            inner = pending.pop()
            inner.chmod(0o700)
            pending += [each for each in inner.iterdir() if each.is_dir() and not each.is_symlink()]
    shutil.rmtree(folder, ignore_errors=True)


def describe(
    name: str, concurrency: int, queues: Sequence[str], temporary_id: str | None
) -> worker_registry.Worker:
    pipelines = _on_queues(queues)
    machines = [None] if settings().embedded else [None, settings().machine]
    probes = {name: probe for each in pipelines.values() for name, probe in each.abilities.items()}
    return worker_registry.Worker(
        temporary_id or new_id(),
        name,
        settings().machine,
        temporary=temporary_id is not None,
        concurrency=concurrency,
        serves={name: list(pipeline.phases) for name, pipeline in pipelines.items()},
        broker_queues=sorted(
            {broker_queue_for(each.queue, temporary_id, at) for each in pipelines.values() for at in machines}
        ),
        abilities={} if temporary_id else {name: probe() for name, probe in probes.items()},
        schedules={} if temporary_id else {name: version_of(each) for name, each in pipelines.items()},
    )


class WorkerState:
    def __init__(self, worker: worker_registry.Worker) -> None:
        self.worker = worker
        self.main_pid = os.getpid()
        self.pipelines = {name: each for name, each in registry.everything().items() if name in worker.serves}
        self.routes = {
            name: Route(each.queue, each.limits, each.outage is not None)
            for name, each in self.pipelines.items()
        }
        self.folder = settings().home / "workers" / self.worker.id
        self.inbox, self._outbox = socket.socketpair(type=socket.SOCK_DGRAM)
        self._outbox.setblocking(False)
        self.disk = DiskCheck(self.folder)
        self.tasks: dict[str, Any] = {}  # by name
        self.continuation = Continuation(self.tasks, lambda: self.may_go_on)
        self.output = OutputPipes()
        self.recycles = False  # whether Celery replaces pool processes by count or by memory
        self._stopping = mmap.mmap(-1, 1)

    @property
    def may_go_on(self) -> bool:
        """Whether a slot may start a phase that the main process has not given it."""
        return not (self.is_stopping or self.disk.problem or self.recycles) and self.continuation.is_heard()

    @property
    def is_stopping(self) -> bool:
        return bool(self._stopping[0])

    def note_stop(self) -> None:
        self._stopping[0] = 1

    def open_folder(self) -> None:
        """Make this worker's folder, and clear up after workers that were killed."""
        try:
            self._open_folder()
        except OSError as error:
            raise InvalidInput(f"cannot use {settings().home} as BRAKELINE_HOME: {error.strerror}") from None
        self.disk.run()

    def _open_folder(self) -> None:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder.parent / ".lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            for other in self.folder.parent.glob("[!.]*"):
                with suppress(OSError), (other / "alive").open("a") as mark:
                    fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    process_tree.kill((), f"{other.name}.")
                    remove_tree(other)
            self.folder.mkdir()
            self._mark = (self.folder / "alive").open("w")  # locked for as long as any of its processes lives
            fcntl.flock(self._mark, fcntl.LOCK_EX)

    def wake_dispatcher(self, hand_back: tuple[str, int] | None = None) -> None:
        """Only ever a short cut: the dispatcher finds the same work by itself, a little later."""
        with suppress(OSError):
            self._outbox.send(json.dumps(hand_back).encode())
