"""Git remotes on loopback that demand a login."""

import base64
import getpass
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.processes import Process, free_port
from tests.support.servers import program


class HttpRemote(ThreadingHTTPServer):
    """Serves the repositories under `root` through `git http-backend`, to whoever has the token."""

    def __init__(self, root, token):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.token, self.logins, self.moved_to = root, token, [], None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        self.server.logins += [login] * bool(login)
        if self.server.moved_to:
            return self._answer(302, [f"Location: {self.server.moved_to}{self.path}"])
        if login.partition(":")[2] != self.server.token:
            return self._answer(401, ['WWW-Authenticate: Basic realm="git"'])
        path, _, query = self.path.partition("?")
        request = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        output = subprocess.run(["git", "http-backend"], input=body, env=request, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return self._answer(404 if b"Status: 404" in head else 200, head.decode().split("\r\n"), body)

    do_POST = do_GET

    def _answer(self, status, headers, body=b""):
        self.send_response(status)
        for header in [*headers, f"Content-Length: {len(body)}"]:
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def new_key(path, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path


class SshRemote(Process):
    """A real sshd that lets this user in with `key` or `locked_key`, and otherwise asks for a password."""

    def __init__(self, folder):
        port, host_key = free_port(), new_key(folder / "host")
        self.key, self.locked_key = new_key(folder / "deploy key"), new_key(folder / "locked", "a passphrase")
        allowed, self.known_hosts = folder / "allowed", folder / "known_hosts"
        allowed.write_text("".join(Path(f"{key}.pub").read_text() for key in (self.key, self.locked_key)))
        self.known_hosts.write_text(f"[127.0.0.1]:{port} {Path(f'{host_key}.pub').read_text()}")
        self.url = f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
        if os.geteuid() == 0:  # root's sshd insists on this folder, which its service would have made
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        options = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": host_key,
            "AuthorizedKeysFile": allowed,
            "PidFile": "none",
            "StrictModes": "no",
        }
        command = [program("sshd"), "-D", "-e", "-f", os.devnull, *(f"-o{k}={v}" for k, v in options.items())]
        super().__init__("sshd", command, folder / "sshd.log", "Server listening")
        self.ready()

    def client(self, known=True):
        """A GIT_SSH_COMMAND that reads none of the developer's own SSH files."""
        hosts = self.known_hosts if known else os.devnull
        return f"ssh -F {os.devnull} -o IdentityAgent=none -o IdentityFile=none -o UserKnownHostsFile={hosts}"
