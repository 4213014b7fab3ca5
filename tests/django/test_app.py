"""The Django app and the backend for `django.tasks`, in a project of their own."""

import json
import subprocess
from pathlib import Path

import pytest

import brakeline
from tests.support.waiting import PATIENCE

MANAGE = """
import os
from django.core.management import execute_from_command_line
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "conf.settings")
execute_from_command_line()
"""
SETTINGS = """
from pathlib import Path
SECRET_KEY = "unused"
INSTALLED_APPS = ["brakeline.django", "billing"]
BRAKELINE_HOME = Path(%r)
BRAKELINE_WORKER_CONCURRENCY = 1
BRAKELINE_PLUGINS = ["none"]
"""
PIPELINES = """
import brakeline
from django.apps import apps

@brakeline.Pipeline("statements").phase
def look(ctx, data):
    return apps.ready
"""
IN_A_SHELL = """
import io, json
from django.core.management import CommandError, call_command
from django.test import override_settings
from brakeline.settings import settings

with override_settings(BRAKELINE_LEASE_SECONDS=7, BRAKELINE_MACHINE="from settings"):
    assert (settings().lease_seconds, settings().machine) == (7, "from the environment")
assert settings().lease_seconds == 9, "from .env"
output = io.StringIO()
call_command("brakeline", "submit", "statements", "--wait", stdout=output)
assert json.loads(output.getvalue()) is True
try:
    call_command("brakeline", "jobs", "show", "nothing")
except CommandError as error:
    print("code", error.returncode)
"""
TASKS_SETTING = """
TASKS = {
    "default": {"BACKEND": "brakeline.django.backend.TaskBackend", "QUEUES": ["default", "mail"]},
    "again": {
        "BACKEND": "brakeline.django.backend.TaskBackend",
        "OPTIONS": {"max_retries": 1, "backoff": 0, "timeout": 30},
    },
}
"""
TASKS = """
import json, os
from django.dispatch import receiver
from django.tasks import signals, task

@receiver([signals.task_started, signals.task_finished])
def note(sender, task_result, **_):
    with open(f"{task_result.id}.signals", "a") as file:
        print(task_result.status, file=file)

@task
def add(a, b=0):
    return (a + b,)

@task(queue_name="mail")
async def greet(name):
    return f"hello {name}"

@task
def fail():
    json.loads("{")

@task
def crash():
    os._exit(9)

@task(takes_context=True, backend="again")
def second_time(context):
    if context.attempt == 1:
        raise ValueError("not\\nyet")
    return context.attempt
"""
ENQUEUE = """
import json
from datetime import timedelta
from pathlib import Path
from asgiref.sync import async_to_sync
from django.tasks import default_task_backend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.utils import timezone
import brakeline
from billing import tasks

def ended(result):
    brakeline.get(result.id).wait(90)
    result.refresh()
    return result

brakeline.pause("django.default")
ranked = [tasks.add.using(priority=each).enqueue(1, b=each) for each in (-5, 0, 20)]
assert [each.status for each in ranked] == ["READY"] * 3
assert [brakeline.get(each.id).priority for each in ranked] == [1, 2, 6]
brakeline.resume("django.default")
assert [ended(each).return_value for each in ranked] == [[-4], [1], [21]]
found = tasks.add.get_result(ranked[2].id)
assert (found.task.priority, found.args, found.kwargs, found.attempts) == (20, [1], {"b": 20}, 1)
assert found.enqueued_at <= found.started_at <= found.finished_at
assert Path(f"{found.id}.signals").read_text().split() == ["RUNNING", "SUCCESSFUL"]

assert ended(async_to_sync(tasks.greet.aenqueue)("you")).return_value == "hello you"
failed, crashed, retried = (ended(each.enqueue()) for each in (tasks.fail, tasks.crash, tasks.second_time))
assert (failed.status, [each.exception_class for each in failed.errors]) == ("FAILED", [json.JSONDecodeError])
assert Path(f"{failed.id}.signals").read_text().split() == ["RUNNING", "FAILED"]
assert (crashed.status, crashed.errors[0].exception_class) == ("FAILED", brakeline.BrakelineError)
assert (retried.return_value, [each.exception_class for each in retried.errors]) == (2, [ValueError])

tomorrow = timezone.now() + timedelta(days=1)
later = tasks.add.using(run_after=tomorrow).enqueue(1)
assert abs(brakeline.get(later.id).next_run_at - tomorrow) < timedelta(seconds=1)
assert tasks.add.get_result(later.id).task.run_after == tomorrow

forged = brakeline.submit("django.default", {"task": "os.getcwd"}).wait(90)
assert (forged.reason, "is not a task" in forged.error) == ("refused", True)
for other in ("nothing", retried.id):
    try:
        default_task_backend.get_result(other)
    except TaskResultDoesNotExist:
        print("unknown")
"""


@pytest.fixture
def project(site):
    """Not in the working folder. Only its settings name the site's home."""
    files = {
        "manage.py": MANAGE,
        "conf/settings.py": SETTINGS % str(site.settings.pop("home")),
        "billing/__init__.py": "",
        "billing/pipelines.py": PIPELINES,
    }
    for name, text in files.items():
        (site.folder / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / "project" / name).write_text(text)
    site.environment = lambda plain=site.environment, **more: (
        plain(**more) | {"XDG_DATA_HOME": str(site.folder)}
    )
    return site.folder / "project"


def add_settings(project, text):
    with (project / "conf/settings.py").open("a") as file:
        file.write(text)


def test_manage_py_runs_each_command_with_the_projects_settings_and_pipelines(site, project, python):
    manage = [python, project / "manage.py"]
    site.spawn([*manage, "brakeline", "up", "--no-flower"], "is ready, with 1 slots", start_api="false")
    assert brakeline.submit("statements").wait(PATIENCE).result is True
    listed = site.call([*manage, "brakeline", "jobs", "list", "--json", "--settings=conf.settings"]).stdout
    assert "statements" in [each["pipeline"] for each in json.loads(listed)]
    (site.folder / ".env").write_text("BRAKELINE_LEASE_SECONDS=9")
    shell = site.call([*manage, "shell", "-v0", "-c", IN_A_SHELL], machine="from the environment")
    assert (shell.stdout, "there is no job" in shell.stderr) == ("code 2\n", True)


def test_the_plain_command_reads_them_too_and_names_what_is_wrong(site, project):
    options = {"cwd": project, "env": {"DJANGO_SETTINGS_MODULE": "conf.settings"}}
    assert brakeline.get(site.cli("submit", "statements", **options).stdout.strip()).pipeline == "statements"
    (project / "billing/pipelines.py").write_text("import a_missing_module")
    assert "a_missing_module" in site.cli("submit", "statements", code=2, **options).stderr
    add_settings(project, "BRAKELINE_MACHINE = {}")
    assert "BRAKELINE_MACHINE in Django's settings is a dict" in site.cli("status", code=2, **options).stderr


def test_django_tasks_run_on_a_worker(site, project):
    script = Path(__file__).parents[2] / "scripts/django6"
    python = subprocess.run([script], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    add_settings(project, TASKS_SETTING)
    (project / "billing/tasks.py").write_text(TASKS)
    manage = [python, project / "manage.py"]
    site.spawn([*manage, "brakeline", "worker", "--queues=default,mail"], " is ready")
    assert site.call([*manage, "shell", "-v0", "-c", ENQUEUE]).stdout == "unknown\nunknown\n"
    add_settings(project, "TASKS['again']['OPTIONS']['retries'] = 3")
    assert "has no option 'retries'" in site.call([*manage, "check"], code=1).stderr
