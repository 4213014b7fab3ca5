"""Steps that the review's tests share."""

import brakeline
from brakeline.ledger import commands, queries
from brakeline.ledger.database import reading
from brakeline.pipeline.review.change import read_range
from tests.support.waiting import until

RUFF = """
[[review.analysers]]
name = "ruff"
command = "ruff check --isolated --select F --output-format sarif ."
paths = ["*.py"]
"""


def branch(repo, before, after):
    """Commit `before` on main, and `after` on a branch of it."""
    repo.commit(before)
    repo.git("checkout", "--quiet", "-b", "topic")
    repo.commit(after)
    return repo


def change_of(repo):
    return read_range(str(repo.path), "main", "HEAD", repo.path.parent)


def finished(job_id):
    """The job, once it and its follow-up have ended, without sitting out any backoff or wait."""

    def has_ended():
        commands.hurry(job_id)
        with reading() as tx:
            return not queries.live_family(tx, job_id)

    until(has_ended, f"{job_id} to end")
    return brakeline.get(job_id)


def reviewed(**payload):
    job = finished(brakeline.submit("review", payload).id)
    assert job.status == "succeeded", job.error
    return job


def register(github, files, **fields):
    slug = github.create(files)
    brakeline.add_repo(slug.partition("/")[2], f"{github.url}/{slug}.git", **fields)
    return slug


def deliver(delivery):
    """Hand over a delivery that starts a job, and return that job's id."""
    status, message = brakeline.github_webhook(*delivery)
    assert status == 202, message
    assert message.startswith(("started", "checking", "asking")), message
    return message.split()[-1]


def jobs_of(pull, pipeline="review"):
    """Oldest first."""
    jobs = brakeline.list_jobs(pipeline=pipeline, limit=1000)
    return [job for job in reversed(jobs) if job.payload["pr"] == pull.url]


def reasons(entries):
    return {entry["path"]: entry["reason"] for entry in entries}
