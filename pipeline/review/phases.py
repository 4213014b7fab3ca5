"""The `review` pipeline: prepare, review (fanned out over batches), finalize.

Each phase imports what it needs when it runs, so a worker starts without NumPy or an HTTP client.
"""

from typing import TYPE_CHECKING, Any

from brakeline import Context, FanOut, Pipeline
from brakeline.ledger import queries
from brakeline.pipeline.review.github.jobs import closing
from brakeline.pipeline.review.ledger import model_calls, reviews
from brakeline.pipeline.review.options import ReviewPayload
from brakeline.pipeline.scan.settings import scan_settings

if TYPE_CHECKING:
    from brakeline.pipeline.review.change import Change
    from brakeline.pipeline.scan.plan import Plan

Json = dict[str, Any]

reviewing = Pipeline(
    "review", payload=ReviewPayload, max_retries=4, backoff=60, on_end=closing, keep_results=False
)
batch = Pipeline("review.batch", max_retries=4, backoff=60, keep_results=False)


@reviewing.phase(timeout=3600)
def prepare(ctx: Context, data: Json) -> Json:
    if data["pr"] is None:
        from brakeline.pipeline.review.change import read_range

        change = read_range(data["repo"], data["base"], data["head"] or "HEAD", ctx.workdir)
    else:
        from brakeline.pipeline.review.github.opening import read_pull

        change = read_pull(ctx, data)
    change.config.tests = data.get("tests") or change.config.tests
    change.store(ctx.job_id)
    return {"head": change.head, "files": len(change.files)}


@reviewing.phase
def review(ctx: Context, data: Json) -> FanOut:
    from brakeline.pipeline.review import batches

    divided = batches.divide(_change(ctx.job_id), ctx.payload["model"])
    return FanOut(batch.name, divided, partial=True, carry=divided)


@batch.phase(timeout=3600)
def examine(ctx: Context, data: Json) -> Json | FanOut:
    review_id = _parent(ctx)
    change = _change(review_id)
    if data["source"] == "model":
        from brakeline.pipeline.review.model import reviewer

        return reviewer.examine(ctx, review_id, change, data["pieces"]).to_json()
    if data["source"] == "analyser":
        from brakeline.pipeline.review import analysers

        analyser = next(each for each in change.config.analysers if each.name == data["name"])
        return analysers.examine(analyser, change, ctx.workdir).to_json()
    from brakeline.pipeline.review import duplication
    from brakeline.pipeline.scan import cache

    plan = duplication.plan_for(change)
    missing = list(cache.batches(plan, refresh=False))
    # One batch a side is what a warm cache lacks, and is quicker to parse here than to hand out.
    if len(missing) > 2:
        parts = [{"plan": each.pack()} for each in missing]
        return FanOut("scan.fingerprint", parts, partial=True, carry=plan.pack())
    return _copies(change, plan)


@batch.phase(timeout=3600)
def collect(ctx: Context, data: Json) -> Json:
    """The batch's outcome. After a cold cache has been filled, the matching is still to do."""
    if ctx.carry is None:
        return data
    from brakeline.pipeline.scan.plan import Plan

    return _copies(_change(_parent(ctx)), Plan.unpack(ctx.carry))


@reviewing.phase
def finalize(ctx: Context, data: list[Json | None]) -> Json:
    from brakeline.pipeline.review import report

    change, asked = _change(ctx.job_id), ctx.payload
    if reviews.head_of(ctx.job_id) is None:  # a rerun that took over, whose diff must outlive the first job
        change.store(ctx.job_id)
    outcomes = report.outcomes_of(ctx.carry, data, ctx.failures)
    dismissed = reviews.dismissed(change.repo_keys)

    def build(posted: set[str]) -> Json:
        built = report.build(
            change, ctx.carry, outcomes, fail_on=asked["fail_on"], dismissed=dismissed, posted=posted
        )
        about = {"schema": 1, "job_id": ctx.job_id, "pr": asked["pr"]}
        return about | built | {"usage": model_calls.usage(ctx.job_id), "posted": None}

    if not asked["post"]:
        return build(set())
    from brakeline.pipeline.review.github import posting

    return posting.publish(ctx, change, build)


def _copies(change: "Change", plan: "Plan") -> Json:
    from brakeline.pipeline.review import duplication
    from brakeline.pipeline.scan.ledger import fingerprints

    outcome = duplication.examine(change, plan)
    fingerprints.trim(scan_settings().scan_cache_bytes)
    return outcome.to_json()


def _parent(ctx: Context) -> str:
    return str(queries.state(ctx.job_id).parent_id)


def _change(job_id: str) -> "Change":
    from brakeline.pipeline.review.change import Change

    return Change.load(job_id)
