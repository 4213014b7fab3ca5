"""One Brakeline installation, and the real processes that a test starts on it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from brakeline.ledger import database
from brakeline.tasks.brokers import publisher
from tests.support.processes import Process
from tests.support.waiting import PATIENCE

BRAKELINE = [sys.executable, "-P", "-m", "brakeline"]


def _variables(settings):
    return {f"BRAKELINE_{name.upper()}": str(value) for name, value in settings.items()}


class Site:
    """Keyword arguments are settings: `lease_seconds=2` sets BRAKELINE_LEASE_SECONDS."""

    def __init__(self, folder, patch):
        self.folder, self.home = folder, folder / "home"
        self._patch = patch
        self.settings, self.processes = {}, []

    @property
    def embedded(self):
        return "database_url" not in self.settings

    def configure(self, **settings):
        """For this process, and for those that it starts from now on."""
        self.settings |= settings
        for name, value in _variables(settings).items():
            self._patch.setenv(name, value)

    def environment(self, **settings):
        outside = {name: value for name, value in os.environ.items() if not name.startswith("BRAKELINE_")}
        return outside | _variables(self.settings | settings)

    def call(self, command, code=0, input=None, cwd=None, env=None, **settings):
        """Run a command to its end, and check its exit code unless `code` is None."""
        done = subprocess.run(
            [str(part) for part in command],
            cwd=cwd or self.folder,
            env=self.environment(**settings) | (env or {}),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=2 * PATIENCE,
        )
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def cli(self, *args, **options):
        return self.call([*BRAKELINE, *args], **options)

    def json(self, *args, **options):
        return json.loads(self.cli(*args, **options).stdout)

    def spawn(self, command, ready=None, cwd=None, env=None, **settings):
        name = f"process{len(self.processes)}"
        environment = self.environment(**settings) | (env or {})
        command = [str(part) for part in command]
        process = Process(
            name, command, self.folder / f"{name}.log", ready, cwd=cwd or self.folder, env=environment
        )
        self.processes.append(process)
        process.ready()
        return process

    def start(self, *args, **options):
        return self.spawn([*BRAKELINE, *args], **options)

    def adopt(self, process):
        """Stop a server with the site."""
        self.processes.append(process)
        return process

    def start_worker(self, *args, concurrency=2, **options):
        """In a cluster each worker has a home of its own, since they share no disk."""
        if not self.embedded:
            options.setdefault("home", self.folder / f"home{len(self.processes)}")
        return self.start(
            "worker", f"--concurrency={concurrency}", *args, **{"ready": " is ready", **options}
        )


@contextmanager
def open_site(folder, postgres=None, redis=None, **settings):
    """Embedded, or a cluster if servers are given. While it is open, this process's `brakeline` uses it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("BRAKELINE_")]:
            patch.delenv(name)
        patch.chdir(folder)  # away from a developer's .env
        site = Site(folder, patch)
        site.configure(home=site.home, **settings)
        if postgres is not None:
            site.configure(database_url=postgres.new_url(), broker_url=redis.new_url() if redis else "")
            database.migrate()
        try:
            yield site
        finally:
            for process in site.processes:
                logs = process.logs()
                process.teardown()
                print(f"--- {' '.join(map(str, process.command[3:]))}\n{logs[-6000:]}")  # shown on failure
            publisher.disconnect()
            database.disconnect()
