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

USER = {"user": "nobody"} if os.geteuid() == 0 else {}


def program(name):
    places = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    found = shutil.which(name, path=os.pathsep.join([*places, "/usr/sbin"]))
    assert found, f"{name} is not installed; scripts/test installs it or says how to"
    return found


def certificates(folder):
    """A private CA in ca.crt, and a certificate from it for localhost in server.crt and server.key."""

    def make(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = [program("openssl"), "req", "-x509", *key, "-out", f"{name}.crt", "-subj", f"/CN={name}"]
        subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)

    make("ca", "-addext", "keyUsage=keyCertSign")
    leaf = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    make("server", "-CA", "ca.crt", "-CAkey", "ca.key", *leaf)
    return folder / "ca.crt"


def _unprivileged_folder(prefix):
    """PostgreSQL and PgBouncer refuse to run as root, and no other user can enter root's pytest folder."""
    folder = Path(tempfile.mkdtemp(prefix=f"brakeline-{prefix}-"))
    if USER:
        shutil.chown(folder, **USER)
    return folder


def _listening(port, tls):
    """Redis's options for it. `tls` is a folder of `certificates`."""
    if tls is None:
        return ["--bind", "127.0.0.1", "--port", str(port)]
    files = {"cert": "server.crt", "key": "server.key", "ca-cert": "ca.crt"}
    options = [part for kind, name in files.items() for part in (f"--tls-{kind}-file", str(tls / name))]
    options += ["--tls-auth-clients", "no", "--tls-replication", "yes"]
    return ["--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), *options]


class Sentinel(Process):
    def __init__(self, folder, master, password, tls=None):
        self.port = free_port()
        settings = folder / f"sentinel{self.port}.conf"
        lines = ["resolve-hostnames yes", "announce-hostnames yes", f"monitor main localhost {master.port} 1"]
        lines += [
            f"auth-pass main {password}",
            "down-after-milliseconds main 3000",
            "failover-timeout main 5000",
        ]
        settings.write_text("requirepass watch-word\n" + "".join(f"sentinel {line}\n" for line in lines))
        command = [program("redis-server"), settings, "--sentinel", *_listening(self.port, tls)]
        super().__init__("sentinel", command, settings.with_suffix(".log"), "+slave", cwd=folder)
        self.ready()


class Redis(Process):
    def __init__(self, folder, *options, durable=False, tls=None):
        self.port = free_port()
        self._databases = itertools.count()
        options = [*_listening(self.port, tls), "--save", "", "--databases", "1000", *options]
        command = [program("redis-server"), *options, "--appendonly", "yes" if durable else "no"]
        log = folder / f"redis{self.port}.log"
        super().__init__("redis", command, log, "Ready to accept connections", cwd=folder)
        self.ready()

    def new_url(self):
        return f"redis://127.0.0.1:{self.port}/{next(self._databases)}"

    def flush(self):
        with redis.Redis(port=self.port) as client:
            client.flushall()


class Postgres(Process):
    def __init__(self, durable=False, tls=None, standby_of=None):
        self.port = free_port()
        self._databases = itertools.count()
        self.folder = _unprivileged_folder("postgres")
        data = self.folder / "data"
        if standby_of:
            make = [
                program("pg_basebackup"),
                "-d",
                standby_of.url("postgres"),
                "-R",
                "-c",
                "fast",
                "-N",
                "-D",
            ]
        else:
            make = [program("initdb"), "--auth=trust", "--username=brakeline", "--no-sync", "--encoding=UTF8"]
            make.append("--locale=C")
        subprocess.run([*make, data], check=True, capture_output=True, cwd=self.folder, **USER)
        options = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": durable}
        if tls:
            options["ssl"] = "on"
            (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
            for name in ("server.crt", "server.key"):
                shutil.chown(shutil.copy(tls / name, data), data.stat().st_uid)
        command = [program("postgres"), "-D", data, "-p", str(self.port)]
        command += [f"--{name}={value}" for name, value in options.items()]
        ready = "database system is ready to accept"
        super().__init__("postgres", command, self.folder / "log", ready, cwd=self.folder, **USER)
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


class PgBouncer(Process):
    """In transaction mode, handing each transaction to another of the server's sessions."""

    def __init__(self, postgres):
        self.port = free_port()
        self.folder = _unprivileged_folder("pgbouncer")
        (self.folder / "users").write_text('"brakeline" ""\n')
        (self.folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 4\nmin_pool_size = 4\n"
        )
        command = [program("pgbouncer"), "ini"]
        super().__init__("pgbouncer", command, self.folder / "log", "process up", cwd=self.folder, **USER)
        self.ready()

    def teardown(self):
        super().teardown()
        shutil.rmtree(self.folder)


class RabbitMQ(Process):
    """With an Erlang port mapper of its own, which would otherwise outlive it on a fixed port."""

    def __init__(self, folder):
        self.port, mapper, distribution = free_port(), free_port(), free_port()
        self._mapper = Process(
            "epmd", [program("epmd"), "-address", "127.0.0.1", "-port", str(mapper)], folder / "epmd.log"
        )
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\nlog.console = true\ndisk_free_limit.absolute = 1MB\n"
        )
        settings = {
            "NODENAME": f"test{self.port}@localhost",
            "DIST_PORT": distribution,
            "CONFIG_FILE": folder / "rabbitmq.conf",
            "ENABLED_PLUGINS_FILE": folder / "plugins",
            "MNESIA_BASE": folder / "data",
            "LOG_BASE": folder,
            "SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            " +sbwt none +sbwtdcpu none +sbwtdio none",  # no busy waiting
        }
        env = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_PORT": str(mapper),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
        }
        env |= {f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
        # Not the wrapper on the PATH, which changes to the user `rabbitmq`.
        command = ["/usr/lib/rabbitmq/bin/rabbitmq-server"]
        super().__init__(
            "rabbitmq", command, folder / "rabbitmq.out", "Server startup complete", cwd=folder, env=env
        )
        self.ready()

    def new_url(self):
        return f"amqp://127.0.0.1:{self.port}//"

    def remove(self):
        self.teardown()
        self._mapper.teardown()
