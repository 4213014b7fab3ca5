"""The manual's snippets run, its links lead somewhere, and it names every setting and real tests."""

import os
import re
import tomllib
from pathlib import Path

import pytest

import brakeline
from brakeline.settings import every_kind
from tests.support.processes import free_port
from tests.support.waiting import PATIENCE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("deploy/*.md")]
AROUND = tomllib.loads((ROOT / "tests/snippets.toml").read_text())


def blocks_in(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_in(page, "python|py")], ids=lambda page: page.name
)
def test_a_pages_snippets_run_from_top_to_bottom_and_print_what_they_say(page, request, python):
    around, snippets = AROUND.get(page.stem, {}), "\n".join(blocks_in(page, "python|py"))
    site = request.getfixturevalue("cluster" if around.get("cluster") else "site")
    (site.folder / "page.py").write_text(f"{around.get('before', '')}\n{snippets}\n{around.get('after', '')}")
    as_tests = [
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        "-p",
        "brakeline.testing",
        "-p",
        "pytest_django.plugin",
    ]
    printed = site.call([python, *(as_tests if "def test_" in snippets else []), "page.py"]).stdout
    assert set(re.findall(r"^print\(.*\)  # (.*)", snippets, re.MULTILINE)) <= set(printed.splitlines())


def test_the_tutorials_commands_print_what_it_shows(site, redis, python):
    page = ROOT / "docs/tutorial.md"
    invoices, shop = blocks_in(page, "python")
    (site.folder / "invoices.py").write_text(invoices)
    (site.folder / "shop.py").write_text(shop.replace("redis://localhost:6379/9", redis.new_url()))
    (site.folder / ".env").write_text(*blocks_in(page, "ini"))
    env = {"PATH": f"{Path(python).parent}:{os.environ['PATH']}", "C_FORCE_ROOT": "1"}
    _install, submit, show, up, retry, show_again, worker, send, show_task = blocks_in(page, "sh")
    shown = iter(blocks_in(page, "text"))

    def run(command, code=0):
        done = site.call(["sh", "-ec", command], code, env=env)
        return done.stdout + done.stderr

    def check(command, code=0):
        pattern = ".*".join(re.escape(part.strip()) for part in next(shown).split("…"))
        assert re.search(pattern, printed := run(command, code), re.DOTALL), printed

    check(submit, code=3)
    check(show)
    site.spawn([*up.split(), "--no-flower", f"--port={free_port()}", "--concurrency=1"], env=env)
    run(retry)
    brakeline.get("nov").wait(PATIENCE)
    check(show_again)
    site.spawn([*worker.split(), "--concurrency=1", "--without-mingle"], env=env)
    run(send)
    brakeline.get("huge").wait(PATIENCE)
    check(show_task)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def test_every_setting_is_documented():
    names = {name.upper() for kind in every_kind() for name in kind.model_fields} - {"CREDENTIAL"}
    assert names - set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/settings.md").read_text())) == set()


def test_every_test_that_the_list_of_loops_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/loops.md").read_text()))
    written = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert named
    assert named - set(re.findall(r"def (test_\w+)", written)) == set()
