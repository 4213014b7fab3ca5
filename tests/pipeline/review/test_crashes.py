"""The whole worker is killed with one review standing at each step of posting."""

from tests.pipeline.review.driving import deliver, finished, register
from tests.pipeline.review.github_stand_in import BOT

LABELS = '[review]\nlabels = {clean = "fine", findings = "needs work"}\n'
BUGS, CLEAN = {"a.txt": "BUG one\nBUG two\n"}, {"a.txt": "fine\n"}

# The change, the request, how many like it pass first, and whether GitHub has acted on it.
STEPS = [
    (CLEAN, "POST .*{slug}/check-runs", 0, True),
    (CLEAN, "POST .*{slug}/pulls/.*/reviews", 0, False),
    (CLEAN, "POST .*{slug}/pulls/.*/reviews", 0, True),
    (CLEAN, "POST .*{slug}/issues/.*/reactions", 0, True),
    (BUGS, "POST .*{slug}/pulls/.*/reviews", 1, True),  # a trial, after the first refusal
    (BUGS, "DELETE .*{slug}/pulls/.*/reviews", 0, True),
    (BUGS, "POST .*{slug}/pulls/.*/reviews", 3, True),  # the review itself, after both trials
    (BUGS, "POST .*{slug}/issues/.*/labels", 0, True),
    (BUGS, "PATCH .*{slug}/check-runs", 0, True),
]


def test_a_crash_at_any_step_posts_once_and_pays_once(cluster, github, model):
    cluster.configure(**github.settings(app=True), **model.settings)
    worker = cluster.start_worker(concurrency=len(STEPS), lease_seconds=5)
    standing = []
    for files, pattern, skip, after in STEPS:
        pull = github.open(register(github, {"brakeline.toml": LABELS}), files)
        pull.refused_lines = {("a.txt", 2)}
        hold = github.hold(pattern.format(slug=pull.slug), after, skip)
        standing.append((files, pull, hold, deliver(pull.event("opened"))))
    for _, _, hold, _ in standing:
        hold.wait()
    worker.teardown()
    for _, _, hold, _ in standing:
        hold.release(lost=True)
    cluster.start_worker(lease_seconds=5)

    for files, pull, _, job_id in standing:
        job = finished(job_id)
        assert job.status == "succeeded"
        assert "crashed" in [receipt.outcome for receipt in job.receipts]
        [posted] = pull.reviews
        [check] = pull.check_runs
        assert job.result["posted"]["url"] == posted["html_url"]
        outcome = (len(posted["comments"]), len(job.result["findings"]), check["conclusion"], pull.labels)
        assert outcome == (
            (1, 2, "neutral", {"needs work"}) if files == BUGS else (0, 0, "success", {"fine"})
        )
        assert [reaction["user"] for reaction in pull.reactions] == [BOT] * (files == CLEAN)
    assert len(model.requests) == len(STEPS)
