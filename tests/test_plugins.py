"""The plugin interface, through the example plugin, and choosing which plugins a process loads."""

import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import brakeline
from brakeline import submission
from brakeline.core import registry
from tests.support.processes import free_port
from tests.support.waiting import until

EXAMPLE = Path(__file__).parents[1] / "examples" / "disk_plugin"
MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "0001", None

def upgrade():
    op.add_column("brakeline_disk_readings", sa.Column("note", sa.Text))
    open("migrated", "a").write("once")
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", folder]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, EXAMPLE], check=True, capture_output=True
    )
    return folder


def test_a_plugin_adds_a_pipeline_a_setting_a_table_a_command_and_a_page(any_site, installed):
    site, port = any_site, free_port()
    added = shutil.copytree(installed, site.folder / "added")
    has_it = {"env": {"PYTHONPATH": str(added)}, "disk_path": site.folder}
    if not site.embedded:
        assert "run `brakeline migrate`" in site.cli("disk", code=2, **has_it).stderr
        site.cli("migrate", **has_it)
    percent = site.json("submit", "disk", "--wait", **has_it)
    site.start("web", f"--port={port}", ready="the dashboard is at", **has_it)
    assert (
        f'{site.folder}</td><td class="right">{percent}%' in httpx.get(f"http://127.0.0.1:{port}/disks").text
    )
    assert '<a href="/disks">Disks</a>' in httpx.get(f"http://127.0.0.1:{port}/").text

    (added / "brakeline_disk/monitoring.py").write_text("def gauges():\n    return 1 / 0\n")
    site.start("web", f"--port={(port := free_port())}", ready="the dashboard is at", **has_it)
    assert "brakeline_ledger_up 1" in httpx.get(f"http://127.0.0.1:{port}/metrics").text

    # A later version brings a migration.
    (added / "brakeline_disk/migrations").mkdir()
    (added / "brakeline_disk/migrations/0001_note.py").write_text(MIGRATION)
    site.cli("migrate", **has_it)
    assert site.cli("disk", **has_it).stdout == f"{site.folder}: {percent}%\n"
    assert (site.folder / "migrated").read_text() == "once"

    # Only a process that has the plugin can tell that its job may go.
    assert site.json("prune", "--older-than=0", "--json")["kept"] == 1
    assert site.json("prune", "--older-than=0", "--json", **has_it)["jobs"] == 1
    assert site.cli("disk", **has_it).stdout == ""


def test_a_process_serves_only_the_plugins_that_it_loads_and_reserves_no_other_name(site, monkeypatch):
    monkeypatch.setattr(registry, "_defined", {})  # whatever earlier tests have imported
    (site.folder / "mine.py").write_text(
        'import brakeline\nbrakeline.Pipeline("review").phase(name="mine")(lambda ctx, data: "mine")'
    )
    assert "BRAKELINE_PLUGINS" in site.cli("worker", imports="mine", code=2).stderr
    site.start_worker(imports="mine", plugins="scan")
    (worker,) = site.json("status", "--json")["workers"]
    assert {name.partition(".")[0] for name in worker["pipelines"]} == {"scan", "review", "drill", "upkeep"}
    assert site.json("submit", "review", "--wait", plugins="none") == "mine"
    site.configure(plugins="none")
    assert submission.policy_of("scan.fingerprint").part  # all that a server without the plugin has to go by
    with pytest.raises(brakeline.InvalidInput, match="cannot be submitted on its own"):
        submission.prepare("scan.fingerprint", {}, remote=True)
    assert "leaves out" in site.cli("review", "--base=main", plugins="none", code=2).stderr
    assert "takes repos, review, scan, verify, none" in site.cli("status", plugins="scna", code=2).stderr


def test_a_tick_that_reaches_a_worker_without_its_plugin_is_passed_on(site):
    site.configure(lease_seconds=2)
    site.start_worker(plugins="none")
    beat = site.start("beat", ready="beat is ticking")
    until(lambda: any(each["last_at"] for each in site.json("status", "--json")["periodic"]))
    until(lambda: not any(site.home.glob("broker/queues/qbrakeline/*")), "its ticks to be taken")
    beat.stop()
    assert site.json("status", "--json")["sweep"]["last_at"] is None
    site.start_worker()
    until(lambda: site.json("status", "--json")["sweep"]["last_at"])


def test_every_released_name_is_still_there():
    released = """BrakelineError Context FanOut InvalidInput Item Job Later LedgerUnavailable NotFound Outcome
    Pipeline Reason Receipt Refuse Status Stopped add_repo asubmit dismiss_finding get get_item github_webhook
    list_items list_jobs list_repos mark_done pause release_items remove_repo restore_finding resume
    review_diff review_report run submit sweep"""
    assert set(released.split()) <= set(brakeline.__all__)
    assert all(callable(getattr(brakeline, name)) for name in brakeline.__all__)
