"""Brakeline beside a user's own Celery app: one process, one Redis, one database."""

import celery

import brakeline
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until

HOST = """
import celery, brakeline

app = celery.Celery("host")
mixed = brakeline.Pipeline("mixed")

@celery.shared_task(name="theirs")
def theirs(job_id):
    open(f"{job_id}.runs", "a").write(f"{celery.current_app.main}\\n")
    if job_id == "outer":
        mixed.submit({}, job_id="from-their-task")

@mixed.phase
def ours(ctx, data):
    theirs.delay("inner")
    return celery.current_app.main
"""
CALLER = """
import celery, brakeline, host
brakeline.submit("mixed", {}, job_id="direct").cancel()
assert celery.current_app.main == "host"
host.theirs.delay("outer")
"""


def test_neither_app_takes_the_others_tasks_or_place(cluster, postgres, python):
    (cluster.folder / "host.py").write_text(HOST)
    postgres.query(
        "CREATE TABLE alembic_version AS SELECT 'theirs'", cluster.settings["database_url"].split("/")[3]
    )
    cluster.cli("migrate")
    env = {"CELERY_BROKER_URL": cluster.settings["broker_url"]}
    theirs = cluster.spawn(
        [python, "-m", "celery", "-A", "host", "worker", "-c1", "-linfo"], " ready.", env=env
    )
    cluster.call([python, "-c", CALLER], env=env)
    cluster.start_worker(imports="host", env=env)
    until(lambda: runs("inner"))
    assert brakeline.get("from-their-task").wait(PATIENCE).result == "host"
    assert runs("outer") == runs("inner") == ["host"]
    assert "unregistered" not in theirs.logs()
    assert (
        "1 node online"
        in cluster.call([python, "-m", "celery", "-A", "host", "status", "-t3"], env=env).stdout
    )


def test_celerys_own_variables_are_ignored(site):
    env = {"CELERY_BROKER_URL": "memory://", "CELERY_RESULT_BACKEND": "nonsense://"}
    assert site.json("submit", "plain", "--wait", imports="tests.support.pipelines", env=env) == {}


def test_any_celery_client_can_submit_and_a_refusal_becomes_a_failed_job(cluster):
    cluster.start_worker(imports="tests.support.pipelines")
    with celery.Celery(broker=cluster.settings["broker_url"], set_as_current=False) as client:
        refused = client.send_task("brakeline.submit", ["typed", {}], queue="brakeline")
        client.send_task("brakeline.submit", ["plain", {}, "later"], queue="brakeline", countdown=3600)
        clash = client.send_task("brakeline.submit", ["once", {}, "later"], queue="brakeline")
        options = {"pipeline": "three", "payload": {}, "job_id": "sent", "priority": 3}
        client.send_task("brakeline.submit", kwargs=options, queue="brakeline")
    until(lambda: runs("sent"))
    assert brakeline.get("later").waiting_for.startswith("its start")
    assert brakeline.get("sent").wait(PATIENCE).status == "succeeded"
    assert (brakeline.get(refused.id).reason, "month" in brakeline.get(refused.id).error) == ("refused", True)
    assert "belongs to a job of pipeline 'plain'" in brakeline.get(clash.id).error
