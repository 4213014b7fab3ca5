"""The GitHub client against the stand-in, with no worker."""

import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from brakeline import InvalidInput, Later, Refuse
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.github.client import GitHub, Unavailable, git_token
from brakeline.pipeline.repos.mirrors import mirror
from brakeline.pipeline.review.model import questions
from brakeline.pipeline.review.model.client import Endpoint, Rejected
from tests.pipeline.review.github_stand_in import TOKEN, refusal
from tests.support.stand_in import Answer


@pytest.fixture
def configure(module_site, monkeypatch):
    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"BRAKELINE_{name.upper()}", str(value))

    return configure


@pytest.fixture
def slug(github, configure):
    configure(**github.settings())
    return github.create({})


def pulls(slug):
    with GitHub(slug) as client:
        return list(client.each("pulls"))


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (403, "You have exceeded a secondary rate limit", {"retry_after": 7}, 7),
        (429, "API rate limit exceeded", {"x_ratelimit_remaining": 0, "x_ratelimit_reset": 900}, 900),
        (403, "API rate limit exceeded", {"x_ratelimit_remaining": 0, "x_ratelimit_reset": -900}, 1),
        (403, "You have exceeded a secondary rate limit", {"x_ratelimit_remaining": 9}, 60),
        (429, "Too many", {"retry_after": 10**12}, 3700),
    ],
)
def test_a_rate_limit_becomes_later(github, slug, status, message, headers, wait):
    if "x_ratelimit_reset" in headers:
        headers = headers | {"x_ratelimit_reset": int(time.time()) + headers["x_ratelimit_reset"]}
    github.override("pulls", refusal(status, message, **headers))
    with pytest.raises(Later) as raised:
        pulls(slug)
    assert wait / 2 <= raised.value.seconds <= wait + 1


@pytest.mark.parametrize(
    ("answer", "error", "said"),
    [
        (refusal(403, "Resource not accessible", x_ratelimit_remaining=9), Refuse, "403: Resource not"),
        (
            refusal(401, f"Bad credentials {TOKEN}"),
            Refuse,
            r"credentials \*\*\*; check BRAKELINE_GITHUB_TOKEN",
        ),
        (Answer(502, b"<html>"), Unavailable, "502"),
        (Answer(200, b"<html>"), Unavailable, "not JSON"),
    ],
)
def test_only_what_may_pass_is_retried(github, slug, answer, error, said):
    github.override("pulls", answer)
    with pytest.raises(error, match=said):
        pulls(slug)


def test_paging_stays_on_github_and_ends(github, model, slug):
    def page(url):
        return Answer(200, [], {"Link": f'<{url}/api/v3/repos/{slug}/pulls>; rel="next"'})

    github.override("pulls", page(model.url), *[page(github.url)] * 100)
    with pytest.raises(Refuse, match="another host"):
        pulls(slug)
    with pytest.raises(Refuse, match="longer than 100 pages"):
        pulls(slug)
    assert model.requests == []


def test_a_new_token_that_is_refused_at_first_is_tried_again(github, slug, configure):
    configure(**github.settings(app=True))
    github.override("pulls", refusal(401, "Bad credentials"))
    assert (pulls(slug), len(github.seen("access_tokens"))) == ([], 1)
    # Git asks once with no login, and once with it.
    github.override("info/refs", *[Answer(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})] * 2)
    other = github.create({})
    assert mirror(f"{github.url}/{other}.git", "github").find("main")
    assert len(github.seen("access_tokens")) == 2


def test_an_untrusted_certificate_is_named_with_its_cure(configure, tmp_path, monkeypatch):
    with serving_https(tmp_path) as (url, certificate):
        configure(github_url=url, github_token=TOKEN, model_url=url, models="first")
        with pytest.raises(Refuse, match=r"not trusted \(self.signed certificate\).*SSL_CERT_FILE"):
            pulls("acme/shop")
        with Endpoint() as endpoint, pytest.raises(Rejected, match="SSL_CERT_FILE"):
            endpoint.ask("first", questions.review("diff", []))
        with pytest.raises(Refuse, match="GIT_SSL_CAINFO"):
            mirror(f"{url}/acme/shop.git", None)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(Unavailable, match="with 501"):
            pulls("acme/shop")


@contextmanager
def serving_https(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", certificate
        finally:
            server.shutdown()


def test_an_apps_token_is_for_one_repository_reused_and_replaced_once_revoked(
    github, slug, configure, monkeypatch
):
    monkeypatch.setattr("brakeline.pipeline.repos.github.client._NEW_TOKEN_SECONDS", 0)
    configure(
        **github.settings(app=True) | {"github_app_key": github.key_file.read_text().replace("\n", "\\n")}
    )
    token = git_token(f"{github.url}/{slug}.git")
    assert (pulls(slug), github.tokens.pop(token), len(github.seen("access_tokens"))) == ([], [slug[5:]], 1)
    with pytest.raises(Unavailable):
        pulls(slug)
    assert pulls(slug) == []
    github.tokens.clear()
    with pytest.raises(GitFailed):
        mirror(f"{github.url}/{slug}.git", "github")
    assert mirror(f"{github.url}/{slug}.git", "github").find("main")
    assert git_token(f"http://127.0.0.1:1/{slug}.git") is None


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"github_app_id": 1}, "set BRAKELINE_GITHUB_APP_KEY too"),
        ({"github_app_id": 1, "github_app_key": "missing.pem"}, "neither a private key"),
        ({"github_app_id": 1, "github_app_key": "-----BEGIN nonsense"}, "neither a private key"),
        ({"github_token": "ghp_“curly”"}, "characters that no token has"),
    ],
)
def test_a_broken_login_is_refused_before_anything_is_sent(github, slug, configure, settings, said):
    configure(**settings)
    with pytest.raises(InvalidInput, match=said):
        pulls(slug)
    assert github.requests == []


@pytest.mark.parametrize(
    ("api", "location", "slug"),
    [
        ("https://api.github.com", "https://github.com/Acme/Shop.js.git", "acme/shop.js"),
        ("https://api.github.com/", "git@github.com:acme/shop.git", "acme/shop"),
        ("https://git.corp.example/api/v3", "ssh://git@git.corp.example:2222/acme/shop", "acme/shop"),
        ("https://api.github.com", "https://gitlab.example/acme/shop", None),
        ("https://api.github.com", "/github.com/acme/shop", None),
    ],
)
def test_a_registered_location_is_matched_by_host_and_name(configure, api, location, slug):
    configure(github_url=api)
    assert addresses.slug_of(location) == slug


def test_a_token_is_not_sent_in_the_clear(configure):
    configure(github_url="http://git.corp.example/api/v3", github_token=TOKEN)
    with pytest.raises(InvalidInput, match="must start with https://"):
        addresses.api_url()
