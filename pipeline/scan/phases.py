"""The `scan` pipeline: inventory, fingerprint (fanned out), match, report.

Each phase imports what it needs when it runs, so submitting a scan loads neither NumPy nor a grammar.
"""

from typing import Any

from pydantic_core import from_json, to_json

from brakeline import Context, FanOut, Pipeline
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.scan import packing
from brakeline.pipeline.scan.ledger import fingerprints
from brakeline.pipeline.scan.options import ScanPayload
from brakeline.pipeline.scan.settings import scan_settings

Json = dict[str, Any]

# Someone is usually waiting at a terminal, so a retry comes in seconds.
scan = Pipeline("scan", payload=ScanPayload, backoff=2, keep_results=False)
batch = Pipeline("scan.fingerprint", backoff=2, keep_results=False)


@scan.phase(timeout=3600)
def inventory(ctx: Context, data: Json) -> Json:
    from brakeline.pipeline.scan.plan import make_plan

    # The repositories were resolved at submit, and must not be looked up again.
    return {"plan": make_plan(ScanPayload.model_construct(**data)).pack()}


@scan.phase
def fingerprint(ctx: Context, data: Json) -> FanOut:
    from brakeline.pipeline.scan import cache
    from brakeline.pipeline.scan.plan import Plan

    plan = Plan.unpack(data["plan"])
    refresh = ctx.payload["refresh"]
    batches = list(cache.batches(plan, refresh=refresh))
    # `match` parses what it lacks, which for a rescan's few files is quicker than handing them out.
    few = len(batches) == 1 and 10 * len(batches[0].files) < len(plan.files)
    if few and len(plan.sources) == 1 and not refresh:
        batches = []
    payloads = [{"plan": each.pack(), "one_of_several": len(plan.sources) > 1} for each in batches]
    return FanOut(batch.name, payloads, carry=data)


@batch.phase(timeout=1800)
def parse(ctx: Context, data: Json) -> Json:
    from brakeline.pipeline.repos.git.command import GitFailed
    from brakeline.pipeline.scan import cache
    from brakeline.pipeline.scan.plan import UNREACHABLE, Plan

    plan = Plan.unpack(data["plan"])
    try:
        return {"files": len(cache.make(plan, plan.files, baseline=False, step=ctx.check))}
    except UNREACHABLE as error:
        # This worker may have no mirror yet, and the host may have gone down since the inventory.
        if not data.get("one_of_several") or (
            isinstance(error, GitFailed) and ctx.attempt <= batch.max_retries
        ):
            raise
        return {"files": 0, "lost": {plan.sources[0].repository.location: str(error)}}


@scan.phase(timeout=3600)
def match(ctx: Context, data: list[Json]) -> Json:
    from brakeline.pipeline.scan.excerpts import quoted_files
    from brakeline.pipeline.scan.findings import findings
    from brakeline.pipeline.scan.plan import Plan

    lost = {location: why for each in data for location, why in each.get("lost", {}).items()}
    plan = Plan.unpack(ctx.carry["plan"]).without(lost)
    found = findings(plan, refresh=ctx.payload["refresh"])
    return {"findings": packing.pack(to_json(found)), "plan": quoted_files(plan, found).pack()}


@scan.phase(timeout=1800)
def report(ctx: Context, data: Json) -> Json:
    from brakeline.pipeline.scan import new_copies, trends
    from brakeline.pipeline.scan.excerpts import add_code
    from brakeline.pipeline.scan.plan import Plan

    plan = Plan.unpack(data["plan"])
    found = from_json(packing.unpack(data["findings"]))
    add_code(plan, found)
    read = [each.repository for each in plan.sources if each.error is None]
    registered = [repository.name for repository in read if repository.registered]
    if plan.staged:  # what may never be committed is no part of a repository's history
        registered = []
    else:
        trends.note(ctx.job_id, ctx.payload, found, plan)
    new_copies.note(ctx.job_id, ctx.payload, found, registered)
    if ctx.payload["ref"] is None:
        repositories.mark_scanned(registered)
    fingerprints.trim(scan_settings().scan_cache_bytes)
    return {"schema": 1, "job_id": ctx.job_id, **found}
