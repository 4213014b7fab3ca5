"""The dashboard of a cluster in Chromium, behind nginx and TLS, while its servers fail."""

import pytest
from playwright.sync_api import expect

import brakeline
from tests.ledger import steps
from tests.support.link import Link
from tests.support.processes import free_port, is_listening
from tests.support.servers import certificates, program
from tests.support.site import open_site
from tests.support.waiting import until
from tests.web.browser import log_in, logged_in, press, status_is
from tests.web.serving import IMPORTS, TOKEN, failed, serving

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate server.crt;
    ssl_certificate_key server.key;
    location / {{
      proxy_pass http://127.0.0.1:{web};
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_set_header X-Forwarded-For $remote_addr;
    }}
  }}
}}
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory, postgres, redis):
    """The web server reaches the ledger and the broker through `page.links`."""
    with open_site(
        tmp_path_factory.mktemp("site"), postgres, redis, imports=IMPORTS, api_token=TOKEN
    ) as site:
        links = {name: Link(site, site.settings[name]) for name in ("database_url", "broker_url")}
        worker = site.start_worker(ready=None)
        with serving(site, **{name: link.url for name, link in links.items()}) as server:
            port, folder = free_port(), site.folder / "nginx"
            folder.mkdir()
            certificates(folder)
            (folder / "nginx.conf").write_text(NGINX.format(port=port, web=server.port))
            site.spawn([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
            until(lambda: is_listening(port))
            worker.wait_for_log(" is ready")
            with logged_in(f"https://localhost:{port}") as page:
                page.links = links
                yield page


def test_an_all_clear_goes_when_a_server_does_even_with_text_selected(page):
    page.goto("/")
    all_clear = page.get_by_text("Nothing needs a person")
    expect(all_clear).to_be_visible()
    page.get_by_role("heading", name="Retries").select_text()
    page.links["database_url"].kill()
    expect(page.locator("#stale")).to_contain_text("the ledger cannot be used")
    expect(all_clear).to_be_hidden()
    assert "that action was not carried out" in page.request.post("/jobs").text()
    page.links["broker_url"].kill()
    page.links["database_url"].start().ready()
    expect(page.locator(".needs")).to_contain_text("The broker is unreachable")
    expect(page.locator("#stale")).to_be_hidden()
    steps.submit("stranded")
    page.goto("/jobs/stranded")
    expect(page.locator(".why")).to_contain_text("waiting for the broker")
    brakeline.get("stranded").cancel()
    page.links["broker_url"].start().ready()


def test_rows_stay_under_the_pointer_and_a_double_click_retries_one_job_once(page):
    first = failed("first")
    page.goto("/")
    box = page.locator(".needs").get_by_role("button", name="Retry").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5, steps=3)
    second = failed("second")
    expect(page.locator("#stale")).to_contain_text("holds still while you point")
    with page.expect_navigation():
        page.mouse.down()
        page.mouse.up()
    expect(page.locator(".note")).to_have_text("Retried first.")
    failed("third")  # with the pointer still where it clicked
    expect(page.locator("#stale")).to_contain_text("holds still while you point")
    expect(page.locator(".needs")).not_to_contain_text("third")
    page.locator(".needs").get_by_role("button", name="Retry").hover()
    page.evaluate("window.sent = 0; addEventListener('submit', event => (sent++, event.preventDefault()))")
    page.mouse.down(click_count=2)  # the double click's second half, on what is now the other job's button
    page.mouse.up(click_count=2)
    assert page.evaluate("sent") == 0
    assert (first.refresh().attempt, second.refresh().attempt) == (2, 1)


def test_a_login_through_the_proxy_is_secure_and_an_action_after_its_end_is_not_lost_in_silence(page):
    (cookie,) = page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
    job = brakeline.submit("once", {"fail": "raise", "until": 2}, job_id="a%b")
    page.goto("/jobs/a%25b")
    status_is(page, "failed")
    page.route(
        "**/*", lambda route: route.abort() if "x-live" in route.request.headers else route.continue_()
    )
    expect(page.locator("#stale")).to_contain_text("UTC: the server does not answer")
    page.request.post("/logout")
    page.context.add_cookies([cookie])  # as a copy of it would
    press(page, "Retry")
    page.unroute("**/*")
    expect(page.get_by_role("alert")).to_contain_text("that action was not carried out")
    assert job.refresh().attempt == 1
    log_in(page)
    press(page, "Retry")
    status_is(page, "succeeded")
