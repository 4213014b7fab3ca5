"""Who gets in, what is refused quickly, and how the server starts and stops."""

import socket
import time
from contextlib import ExitStack

import psutil
import pytest

import brakeline
from brakeline.web import credentials, gate, rate_limit
from tests.pipeline.review.github_stand_in import SECRET, signed
from tests.support.pipelines import let_go, runs
from tests.support.processes import free_port, is_listening
from tests.support.waiting import PATIENCE, until
from tests.web.serving import HTML, IMPORTS, TOKEN, failed, serving

BEARER = {"authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def open_server(module_site):
    with serving(module_site, imports=IMPORTS) as client:
        yield client


@pytest.fixture(scope="module")
def locked_server(module_site):
    with serving(module_site, imports=IMPORTS, api_token=TOKEN, github_webhook_secret=SECRET) as client:
        yield client


@pytest.fixture
def locked(locked_server):
    locked_server.cookies.clear()
    return locked_server


def addresses(process):
    return {
        each.laddr.ip
        for part in process.tree()
        for each in part.net_connections()
        if each.status == psutil.CONN_LISTEN
    }


def test_it_listens_on_loopback_and_refuses_anywhere_else_without_a_token(open_server, module_site):
    assert addresses(open_server.process) == {"127.0.0.1"}
    for command in ("web", "up"):
        said = module_site.cli(command, "--host=0.0.0.0", f"--port={free_port()}", code=2).stderr
        assert "BRAKELINE_API_TOKEN" in said
    assert "cannot listen" in module_site.cli("web", f"--port={open_server.port}", code=2).stderr


def test_with_a_token_only_health_and_the_signed_webhook_are_open(locked):
    document = locked.get("/api/openapi.json", headers=BEARER).json()
    assert document["paths"]["/api/jobs"]["post"]["security"] == [{"HTTPBearer": []}]
    routes = [(method, path) for path, methods in document["paths"].items() for method in methods]
    routes += [
        ("get", path) for path in ("/", "/jobs", "/metrics", "/api/openapi.json", "/static/live.js", "/nope")
    ]
    routes += [("post", path) for path in ("/jobs", "/pipelines", "/board/release", "/repos/scan")]
    routes += [("get", "/health/live/%2e%2e/%2e%2e/api/jobs")]
    opened = {path for method, path in routes if locked.request(method, path).status_code != 401}
    assert opened == set(gate.HEALTH)
    assert len(routes) > 30
    for wrong in (f"Bearer {TOKEN}x", "Bearer", f"Basic {TOKEN}", TOKEN, b"Bearer \xff"):
        assert locked.get("/api/jobs", headers={"authorization": wrong}).status_code == 401
    assert locked.get("/metrics", headers=BEARER).status_code == 200
    headers, body = signed("ping", {})
    assert locked.post("/webhooks/github", content=body, headers=headers).status_code == 200
    assert locked.post("/webhooks/github", content=body + b" ", headers=headers | BEARER).status_code == 401


def test_a_browser_logs_in_returns_to_its_page_and_logs_out(locked):
    form = locked.get("/jobs?status=failed", headers=HTML)
    assert (form.status_code, 'value="/jobs?status=failed"' in form.text) == (401, True)
    assert "not the token" in locked.post("/login", data={"token": "guess"}).text
    assert not locked.cookies
    entered = locked.post("/login", data={"token": f" {TOKEN}\n", "back": "/jobs?status=failed"})
    assert entered.headers["location"] == "/jobs?status=failed"
    assert "HttpOnly" in entered.headers["set-cookie"]
    assert TOKEN not in entered.headers["set-cookie"]
    assert locked.get("/api/jobs").status_code == 200
    locked.post("/logout")
    assert locked.get("/api/jobs").status_code == 401
    for elsewhere in ("https://example.com/", "//example.com", "/\\example.com", "/\t/example.com"):
        assert locked.post("/login", data={"token": TOKEN, "back": elsewhere}).headers["location"] == "/"


def test_logging_out_ends_that_login_and_no_other(locked):
    name = f"brakeline_login_{locked.port}"  # so that a dashboard on another port keeps its own
    mine, theirs = (locked.post("/login", data={"token": TOKEN}).cookies[name] for _ in range(2))
    locked.cookies.clear()
    locked.post("/logout", headers={"cookie": f"{name}={mine}"})
    answers = [locked.get("/api/jobs", headers={"cookie": f"{name}={each}"}) for each in (mine, theirs)]
    assert [answer.status_code for answer in answers] == [401, 200]


def test_a_login_ends_with_its_time_or_its_token(module_site, monkeypatch):
    monkeypatch.setenv("BRAKELINE_API_TOKEN", TOKEN)
    cookie = credentials.new_login()
    until_, _, signature = cookie.partition(".")
    assert credentials.is_login(cookie)
    for other in (
        f"{int(until_) + 1}.{signature}",
        credentials._signed(int(time.time()) - 1, "a"),
        "",
        "².é",
    ):
        assert not credentials.is_login(other)
    monkeypatch.setenv("BRAKELINE_API_TOKEN", "another-token")
    assert not credentials.is_login(cookie)


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "document"},  # another port of this host
        {"origin": "https://example.com"},
        {"origin": "null"},
    ],
)
def test_another_site_cannot_act_with_or_without_a_token(open_server, locked, headers):
    job = failed(f"guarded-{len(brakeline.list_jobs())}")
    locked.post("/login", data={"token": TOKEN})
    for client in (open_server, locked):
        assert (
            client.post("/jobs", data={"action": "retry", "job": job.id}, headers=headers).status_code == 403
        )
        assert client.post(f"/api/jobs/{job.id}/retry", headers=headers).status_code == 403
    assert job.refresh().status == "failed"
    ours = {"origin": str(locked.base_url)}
    assert locked.post(f"/api/jobs/{job.id}/retry", headers=ours).json()["status"] == "queued"


def test_another_site_may_link_here_but_not_frame_or_read(open_server):
    link = open_server.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"})
    assert link.status_code == 200
    assert "frame-ancestors 'none'" in link.headers["content-security-policy"]
    assert open_server.get("/api/jobs", headers={"sec-fetch-site": "cross-site"}).status_code == 403


def test_without_a_token_it_answers_to_no_other_name(open_server, locked):
    def status(client, host, **headers):
        return client.get("/api/jobs", headers={"host": host, **headers}).status_code

    assert {status(open_server, host) for host in ("example.com", "127.0.0.1.example.com", "[")} == {403}
    assert {status(open_server, host) for host in ("localhost:1", "[::1]:8000", "127.0.0.1")} == {200}
    assert status(locked, "example.com", **BEARER) == 200


def test_a_large_body_is_refused_before_it_is_read_whether_or_not_it_says_its_size(open_server):
    with socket.create_connection(("127.0.0.1", open_server.port), PATIENCE) as connection:
        connection.sendall(b"POST /api/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    chunked = open_server.post("/api/jobs", content=iter([b" " * gate.BODY_BYTES, b" "]))
    assert (chunked.status_code, "2 MiB" in chunked.text) == (413, True)


def test_strangers_cannot_fill_memory_with_unfinished_deliveries(locked):
    size = 20 * 2**20

    def deliver(padding):
        headers, body = signed("ping", {"padding": "x" * padding})
        return locked.post("/webhooks/github", content=body, headers=headers).status_code

    def leave_one_unfinished():
        connection = unfinished.enter_context(socket.create_connection(("127.0.0.1", locked.port), PATIENCE))
        head = b"POST /webhooks/github HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (size + 1)
        connection.sendall(head + bytes(size))
        return deliver(size)

    with ExitStack() as unfinished:
        assert 429 in (leave_one_unfinished() for _ in range(gate.ARRIVING_BYTES // size + 1))
        assert deliver(25_000) == 200
    until(lambda: deliver(size) == 200)


def test_a_flood_is_refused_and_spends_nobody_elses_allowance(module_site):
    with serving(module_site, api_token=TOKEN, api_rate=1) as client:
        refused = until(lambda: (answer := client.get("/api/jobs")).status_code == 429 and answer)
        assert ("BRAKELINE_API_RATE" in refused.text, refused.headers["retry-after"]) == (True, "1")
        assert client.get("/api/jobs", headers=BEARER).status_code == 200
        assert client.get("/health/live").status_code == 200
        guess = {"authorization": "Bearer guess"}
        until(lambda: "wrong tokens" in client.get("/api/jobs", headers=guess).text)


def test_an_allowance_refills_and_remembers_a_bounded_number_of_clients():
    allowance = rate_limit.RateLimiter(per_second=0.001, burst=2)
    assert [allowance.take("a") for _ in range(3)] == [True, True, False]
    for client in range(rate_limit._CLIENTS):
        allowance.take(client)
    assert len(allowance._buckets) == rate_limit._CLIENTS
    quick = rate_limit.RateLimiter(per_second=20, burst=1)
    until(lambda: not quick.take("a"))
    until(lambda: quick.take("a"))


def test_sigterm_closes_the_listener_and_idle_connections_then_waits_for_the_running_phase(site):
    port = free_port()
    up = site.start(
        "up", f"--port={port}", "--no-flower", "--concurrency=1", ready=" is ready", imports=IMPORTS
    )
    up.wait_for_log("dashboard is at")
    job = brakeline.submit("plain", {"gate": "shutdown"})
    until(lambda: runs(job.id))
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as idle, idle.makefile("rb") as answers:
        idle.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"200" in answers.readline()
        up.send("SIGTERM")
        assert answers.read().endswith(b'"live"}')  # which returns once the server hangs up
    until(lambda: not is_listening(port))
    assert (up.status, job.refresh().status) == ("running", "running")
    let_go("shutdown")
    assert (up.wait(), job.refresh().status) == (0, "succeeded")


@pytest.mark.parametrize(("off", "parts"), [("start_worker", ["web"]), ("start_api", ["worker", "beat"])])
def test_up_can_be_split_across_machines(site, off, parts):
    up = site.start(
        "up", f"--port={free_port()}", "--no-flower", ready=f"{parts[-1]}: process", **{off: "no"}
    )
    assert up.stop() == 0
    assert [line.partition(":")[0] for line in up.logs().splitlines() if ": process " in line] == parts


def test_it_outlasts_a_ledger_outage_and_says_so(site):
    nothing_there = f"127.0.0.1:{free_port()}"
    urls = {
        "database_url": f"postgresql://me:hunter22@{nothing_there}/x",
        "broker_url": f"redis://{nothing_there}",
    }
    with serving(site, **urls) as client:
        assert [client.get(path).status_code for path in (*gate.HEALTH, "/api/jobs", "/")] == [
            200,
            503,
            503,
            503,
        ]
        assert "brakeline_ledger_up 0.0" in client.get("/metrics").text
        assert "hunter22" not in client.get("/", headers=HTML).text + client.process.logs()
        assert client.process.stop() == 0
