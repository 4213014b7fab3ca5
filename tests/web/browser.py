"""Headless Chromium, logged in to a dashboard."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.servers import program
from tests.support.waiting import PATIENCE
from tests.web.serving import TOKEN

FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@contextmanager
def logged_in(here):
    """A page, which says yes to its `questions`. Asking another host, or logging an error, fails it."""
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS.split())
        page, faults = browser.new_context(base_url=here, ignore_https_errors=True).new_page(), []
        page.questions = []

        def answer(dialog):
            (page.questions if dialog.type == "confirm" else faults).append(dialog.message)
            dialog.accept()

        page.set_default_timeout(PATIENCE * 1000)
        page.on("dialog", answer)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(here) or faults.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto("/jobs")
        log_in(page)
        yield page
        browser.close()
    assert faults == []


def log_in(page):
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Log in")


def press(place, name):
    """And take the pointer away, so that the next page does not hold still under it."""
    page = getattr(place, "page", place)
    with page.expect_navigation():
        place.get_by_role("button", name=name, exact=True).click()
    page.mouse.move(0, 0)


def status_is(page, status):
    expect(page.locator("main > .heading .badge")).to_have_text(status)


def fits_a_phone(page, paths):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in paths:
        assert page.goto(path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    page.set_viewport_size({"width": 1280, "height": 800})
