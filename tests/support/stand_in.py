"""A real HTTP server on loopback that a test can watch, interrupt and hold."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.waiting import PATIENCE, until


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def json(self):
        try:
            return json.loads(self.body)
        except ValueError:
            raise Answer(400, {"message": "Problems parsing JSON"}) from None

    def __str__(self):
        return f"{self.method} {self.path}"


class Answer(Exception):
    """Returned or raised."""

    def __init__(self, status, body=None, headers=None):
        self.status, self.body, self.headers = status, body, headers or {}


@dataclass
class Hold:
    """Keeps one request waiting: before it takes effect, or after that and before its answer."""

    pattern: str
    after: bool
    skip: int
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    lost: bool = False

    def wait(self):
        until(self.reached.is_set, f"a request like {self.pattern}")

    def release(self, lost=False):
        """If `lost`, a request that has not taken effect never does."""
        self.lost = lost
        self.released.set()


class StandIn:
    def __init__(self):
        self.requests, self._holds, self._overrides = [], [], []
        self.lock = threading.RLock()
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def serve(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("content-length") or 0))
                answer = stand_in._serve(
                    Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
                )
                content = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
                content = b"" if answer.status == 204 else content
                try:
                    self.send_response(answer.status)
                    for name, value in {"Content-Length": len(content), **answer.headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(content)
                except OSError:
                    pass  # the client was killed

            do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = serve

        class Server(ThreadingHTTPServer):
            request_queue_size = 100

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reset()
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        for hold in self._holds:
            hold.release(lost=True)
        self.requests, self._holds, self._overrides = [], [], []

    def hold(self, pattern, after=False, skip=0):
        self._holds.append(Hold(pattern, after, skip))
        return self._holds[-1]

    def override(self, pattern, *answers):
        """Give these answers, one each, to the next requests that match."""
        self._overrides += [(pattern, answer) for answer in answers]

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, str(request))]

    def handle(self, request):
        raise NotImplementedError

    def _serve(self, request):
        with self.lock:
            self.requests.append(request)
            for entry in self._overrides:
                if re.search(entry[0], str(request)):
                    self._overrides.remove(entry)
                    return entry[1]
        if self._is_lost(request, after=False):
            return Answer(502)
        try:
            answer = self.handle(request)
        except Answer as raised:
            answer = raised
        return Answer(502) if self._is_lost(request, after=True) else answer

    def _is_lost(self, request, after):
        with self.lock:
            waiting = (each for each in self._holds if each.after == after and not each.reached.is_set())
            hold = next((each for each in waiting if re.search(each.pattern, str(request))), None)
            if hold is None:
                return False
            hold.skip -= 1
            if hold.skip >= 0:
                return False
            hold.reached.set()
        hold.released.wait(PATIENCE)
        return hold.lost
