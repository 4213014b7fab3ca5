"""Machines on a network of their own: namespaces, joined by a bridge in one more. It needs no root."""

import re
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.servers import program
from tests.support.site import BRAKELINE

_BRIDGE = "10.77.0.1"  # these addresses exist only inside the namespaces
_HOLD = ["sh", "-c", "echo up; exec sleep infinity"]


class _Namespace:
    def __init__(self, site, *start):
        self.pid = site.spawn([*start, "--net", "--uts", *_HOLD], ready="up").pid
        kinds = ["--user", "--preserve-credentials", "--net", "--uts"]
        self.enter = [program("nsenter"), f"--target={self.pid}", *kinds]

    def run(self, command):
        name, *arguments = command.split()
        subprocess.run([*self.enter, program(name), *arguments], check=True)


class Host(_Namespace):
    """With its own name, address, loopback and home."""

    def __init__(self, site, switch, urls, name, number):
        super().__init__(site, *switch.enter, program("unshare"))
        self.name, self._site, self._switch, self._urls = name, site, switch, urls
        switch.run(f"ip link add name {name} master lan up type veth peer name eth0 netns {self.pid}")
        for command in (
            f"ip address add 10.77.0.{number}/24 dev eth0",
            "ip link set eth0 up",
            "ip link set lo up",
        ):
            self.run(command)
        self.run(f"hostname {name}")

    def start_worker(self, *arguments):
        command = [*self.enter, *BRAKELINE, "worker", f"--name={self.name}", *arguments]
        return self._site.spawn(command, home=self._site.folder / self.name, **self._urls)

    def cable(self, state):
        self._switch.run(f"ip link set {self.name} {state}")


@contextmanager
def hosts(site, *names):
    """They reach the site's servers at the bridge's address, from where a socket file leads to loopback."""
    switch = _Namespace(site, program("unshare"), "--user", "--map-root-user")
    switch.run("ip link add name lan up type bridge")
    switch.run(f"ip address add {_BRIDGE}/24 dev lan")
    urls = {
        name: site.settings[name].replace("127.0.0.1", _BRIDGE) for name in ("database_url", "broker_url")
    }
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        for url in urls.values():
            port, relay = re.search(r":(\d+)/", url)[1], [program("socat"), "-d", "-d"]
            path = f"{folder}/{port}"
            site.spawn(
                [*relay, f"UNIX-LISTEN:{path},fork", f"TCP:127.0.0.1:{port},nodelay"], ready="listening"
            )
            inside = [f"TCP-LISTEN:{port},bind={_BRIDGE},fork,nodelay,backlog=64", f"UNIX-CONNECT:{path}"]
            site.spawn([*switch.enter, *relay, *inside], ready="listening")
        yield [Host(site, switch, urls, name, number) for number, name in enumerate(names, 2)]
