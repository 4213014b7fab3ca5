"""A periodic round is interrupted just after its slot was taken."""

import pytest

from brakeline.tasks.celery_app import app
from tests.support.pipelines import let_go, runs
from tests.support.waiting import until

# The daily round, made to stop at a gate before it does its work.
GATED = """
from pathlib import Path
from brakeline.pipeline.scan import nightly
from tests.support.pipelines import _wait_for

def gated(start=nightly.start_due_scans):
    open("round.runs", "a").write("began\\n")
    _wait_for("go")
    start()
    open("round.runs", "a").write("ended\\n")

nightly.start_due_scans = gated
"""


@pytest.mark.parametrize("fault", ["crash", "outage"])
def test_the_round_is_run_again_with_no_further_tick(cluster, postgres, fault):
    (cluster.folder / "gated.py").write_text(GATED)
    cluster.configure(imports="gated", lease_seconds=2)
    worker = cluster.start_worker()
    app().send_task("brakeline.nightly_scans")
    until(lambda: runs("round"))
    if fault == "crash":
        worker.kill()
        let_go("go")
        cluster.start_worker()
    else:
        postgres.teardown()
        let_go("go")
        worker.wait_for_log("nightly_scans failed")
        postgres.start().ready()
    until(lambda: runs("round") == ["began", "began", "ended"])
    app().close()
