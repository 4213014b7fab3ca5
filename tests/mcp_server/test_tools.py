"""`brakeline mcp`, through the SDK's own client. No worker runs."""

from contextlib import asynccontextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

import brakeline
from brakeline.api import operations
from brakeline.pipeline.verify.ledger.strikes import Board
from brakeline.testing import GitRepo
from tests.pipeline.review.driving import branch
from tests.pipeline.scan.samples import FETCH, TOTALS
from tests.pipeline.verify import checks
from tests.support.site import BRAKELINE
from tests.support.waiting import PATIENCE, until
from tests.web.serving import fanned_out, run_once, succeeded


@asynccontextmanager
async def connected(site):
    server = StdioServerParameters(command=BRAKELINE[0], args=[*BRAKELINE[1:], "mcp"], env=site.environment())
    with (site.folder / "mcp.log").open("w") as log:
        async with Client(stdio_client(server, log)) as client:
            yield client


class Tools:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def listed(self):
        return self._portal.call(self._client.list_tools).tools

    def __call__(self, name, **arguments):
        result = self._portal.call(self._client.call_tool, name, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def refusal(self, name, **arguments):
        result = self._portal.call(self._client.call_tool, name, arguments)
        assert result.is_error
        return result.content[0].text


@pytest.fixture(scope="module")
def tools(module_site):
    module_site.configure(sweep_cooldown_seconds=0)
    shop = branch(GitRepo(module_site.folder / "shop"), {"a.py": TOTALS, "b.py": FETCH}, {"c.py": TOTALS})
    other = GitRepo(module_site.folder / "other")
    other.commit({"d.py": FETCH})
    for repo in (shop, other):
        brakeline.add_repo(repo.path.name, str(repo.path), groups=["both"])
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(connected(module_site)) as client,
    ):
        yield Tools(portal, client)
    until(lambda: not operations.status()["workers"], "the workers that it brought to end with it")
    assert "Traceback" not in (module_site.folder / "mcp.log").read_text()


def test_it_describes_each_tool_and_lists_what_is_registered(tools):
    listed = {tool.name: tool for tool in tools.listed()}
    assert all(tool.description for tool in listed.values())
    acting = {name for name, tool in listed.items() if not tool.annotations.read_only_hint}
    assert acting == {"scan_repositories", "review_range", "mark_item_done", "clear_cache"}
    assert [repo["name"] for repo in tools("list_repositories")["repos"]] == ["other", "shop"]
    assert tools("list_groups")["groups"] == [{"name": "both", "repos": ["other", "shop"]}]


def test_a_scan_of_several_brings_its_own_worker_and_is_read_in_pages(tools):
    job_id = tools("scan_repositories", group="both", wait=0)["job_id"]
    first = tools("get_scan_results", job_id=job_id, limit=1, with_code=True, wait=PATIENCE)
    assert (first["summary"]["groups"], first["next_offset"]) == (2, 1)
    assert "def " in first["groups"][0]["members"][0]["code"]
    assert tools("get_scan_results", job_id=job_id, offset=1)["next_offset"] is None
    kinds = {each["kind"] for each in tools("get_suggestions", job_id=job_id)["suggestions"]}
    assert kinds == {"shared_package", "shared_module"}
    assert tools("get_cache_status")["entries"] == tools("clear_cache")["deleted"] > 0
    assert tools("get_cache_status")["entries"] == 0


def test_a_range_is_reviewed(tools):
    review = tools("review_range", repo="shop", base="main", head="topic", wait=PATIENCE)
    assert [(each["path"], each["source"]) for each in review["findings"]] == [("c.py", "duplication")]
    assert "not a scan" in tools.refusal("get_scan_results", job_id=review["job_id"])


def test_only_registered_names_are_taken(tools, module_site):
    for place in (str(module_site.folder / "shop"), (module_site.folder / "shop").as_uri(), "."):
        assert "as it was registered" in tools.refusal("scan_repositories", repos=[place])
        assert "as it was registered" in tools.refusal("review_range", repo=place, base="main")
        assert "registered" in tools.refusal("mark_item_done", key="k", repo=place)
    assert "limit" in tools.refusal("get_scan_results", job_id="x", limit=0)


def test_it_says_why_a_job_or_an_item_stopped(tools):
    child = fanned_out("parent", 2)[0]
    run_once(child, log="the last words")
    parent = tools("explain_job", job_id="parent-retry1")
    assert (parent["reason"], parent["failed_children"]) == ("child_failed", [{"id": child, "error": "boom"}])
    assert tools("explain_job", job_id=child)["receipts"][0]["log"] == "the last words"
    assert tools("explain_job", job_id=succeeded("fine").id)["why"] == "It succeeded on attempt 1."
    assert "no job 'missing'" in tools.refusal("explain_job", job_id="missing")
    assert tools("mark_item_done", key="PR-7", repo="shop")["state"] == "done"
    checks.strike_out(Board(), "PR-7")
    item = tools("explain_item", key="PR-7")
    assert ("gave up after 3 strikes" in item["why"], item["reason"], len(item["checks"])) == (
        True,
        "it was error",
        3,
    )


def test_a_job_that_has_not_ended_says_what_it_waits_for(tools):
    brakeline.pause("scan")
    waiting = tools("scan_repositories", repos=["shop"], wait=0)
    assert (waiting["status"], "paused" in waiting["why"], "get_scan_results" in waiting["next"]) == (
        "queued",
        True,
        True,
    )
    until(
        lambda: operations.status()["workers"]
    )  # which must then end with the server, though the job has not
