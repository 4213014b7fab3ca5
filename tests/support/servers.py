"""Private Redis and PostgreSQL servers on free loopback ports."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg2
import redis

from tests.support.processes import Process, free_port


def program(name):
    places = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    found = shutil.which(name, path=os.pathsep.join([*places, "/usr/sbin"]))
    assert found, f"{name} is not installed; scripts/test installs it or says how to"
    return found


class Redis(Process):
    def __init__(self, folder, durable=False):
        self.port = free_port()
        self._databases = itertools.count()
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--databases", "1000"]
        command = [program("redis-server"), *options, "--appendonly", "yes" if durable else "no"]
        super().__init__("redis", command, folder / "redis.log", "Ready to accept connections", cwd=folder)
        self.ready()

    def new_url(self):
        return f"redis://127.0.0.1:{self.port}/{next(self._databases)}"

    def flush(self):
        with redis.Redis(port=self.port) as client:
            client.flushall()


class Postgres(Process):
    def __init__(self, durable=False):
        self.port = free_port()
        self._databases = itertools.count()
        # PostgreSQL refuses to run as root, and no other user can enter root's pytest folder.
        self.folder = Path(tempfile.mkdtemp(prefix="brakeline-postgres-"))
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if user:
            shutil.chown(self.folder, **user)
        data = self.folder / "data"
        initdb = [program("initdb"), "--auth=trust", "--username=brakeline", "--no-sync", "--encoding=UTF8"]
        subprocess.run(
            [*initdb, "--locale=C", data], check=True, capture_output=True, cwd=self.folder, **user
        )
        options = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": durable}
        command = [program("postgres"), "-D", data, "-p", str(self.port)]
        command += [f"--{name}={value}" for name, value in options.items()]
        ready = "database system is ready to accept connections"
        super().__init__("postgres", command, self.folder / "log", ready, cwd=self.folder, **user)
        self.ready()

    def url(self, database):
        return f"postgresql://brakeline@127.0.0.1:{self.port}/{database}"

    def query(self, statement, database="postgres"):
        with closing(psycopg2.connect(self.url(database))) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_url(self):
        name = f"ledger{next(self._databases)}"
        self.query(f"CREATE DATABASE {name}")
        return self.url(name)

    def teardown(self):
        self.stop("SIGQUIT")  # an immediate shutdown: the next start recovers as from a crash

    def remove(self):
        self.teardown()
        shutil.rmtree(self.folder)
