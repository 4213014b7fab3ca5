"""A local process, with the face that pytest-celery's nodes expect of a container."""

import signal as signals
import socket
import subprocess
from contextlib import suppress

import psutil

from brakeline.tasks.worker.process_tree import is_alive
from tests.support.waiting import PATIENCE, until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


class Process:
    def __init__(self, name, command, log_path, ready_text=None, **popen):
        self.name = self.id = name
        self.command, self.log_path, self.ready_text, self._popen = command, log_path, ready_text, popen
        self._seen = set()
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._popen,
            )
        self.pid = self.process.pid
        return self

    @property
    def status(self):
        return "running" if self.process.poll() is None else "exited"

    def logs(self):
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_for_log(self, text):
        def found():
            running = self.status == "running"
            logged = text in self.logs()
            assert logged or running, f"{self.name} exited without logging {text!r}:\n{self.logs()}"
            return logged

        until(found, f"{self.name} to log {text!r}")

    def ready(self):
        if self.ready_text:
            self.wait_for_log(self.ready_text)
        return True

    def reload(self):
        self.process.poll()

    def tree(self):
        """The process and all that it has been seen to start, as far as they are alive."""
        if self.status == "running":
            with suppress(psutil.Error):
                root = psutil.Process(self.pid)
                self._seen |= {root, *root.children(recursive=True)}
        return [each for each in self._seen if is_alive(each)]

    def kill(self, signal="SIGKILL"):
        """Signal the whole tree, as the loss or freezing of a machine would."""
        for each in sorted(self.tree(), key=lambda each: each.pid):
            with suppress(psutil.Error):
                each.send_signal(signals.Signals[signal])
        if signal == "SIGKILL":
            self.process.wait()

    def send(self, signal):
        """Signal the main process alone, as an operator would."""
        self.tree()
        self.process.send_signal(signals.Signals[signal])

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self, signal="SIGTERM"):
        self.send(signal)
        return self.wait()

    def restart(self, timeout=None):
        self.teardown()
        self.start().ready()

    def teardown(self):
        self.kill("SIGSTOP")  # or a supervisor could replace a part between two kills
        self.kill()
