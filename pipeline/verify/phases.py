"""The `verify` pipeline: plan, run, record. It has no retries, because the sweep's strikes are its brake."""

import os
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationInfo, model_validator

from brakeline import Context, Pipeline
from brakeline.errors import LedgerUnavailable, Refuse
from brakeline.pipeline.repos.git.command import git
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.repos.running import runners
from brakeline.pipeline.repos.settings import repos_settings
from brakeline.pipeline.verify import planning, steps
from brakeline.pipeline.verify.ledger import items, strikes

_HOUR = 3600


class Payload(BaseModel):
    item: str
    repo: str
    commit: str

    @model_validator(mode="before")
    @classmethod
    def _only_from_the_sweep(cls, given: Any, info: ValidationInfo) -> Any:
        if info.context is not None and info.context.at_submit:
            raise ValueError("only the sweep starts a check; use `brakeline item done` and `brakeline sweep`")
        return given


# A follow-up, because a check that crashes or expires runs no code of its own at its end.
ended = Pipeline(f"{strikes.PIPELINE}.ended", queue=strikes.PIPELINE, alert=False)
# A check that no worker can take holds one of the sweep's few places, so it does not wait for days.
verify = Pipeline(
    strikes.PIPELINE, max_retries=0, by_hand=False, alert=False, payload=Payload, expires=_HOUR, on_end=ended
)
verify.abilities["runners"] = runners.working


@verify.phase(timeout=_HOUR)
def plan(ctx: Context, data: dict[str, str]) -> dict[str, Any]:
    return planning.make(data["repo"], data["commit"]).model_dump()


@verify.phase(timeout=planning.LONGEST + _HOUR)  # the extra hour is for the fetch and the checkout
def run(ctx: Context, data: dict[str, Any]) -> steps.Records:
    planned, commit = planning.Plan.model_validate(data), ctx.payload["commit"]
    store = Repository.named(ctx.payload["repo"]).open(commit)
    checkout = runners.fresh_checkout(store, store.resolve(commit), ctx.workdir)
    # A repository may be registered as a folder inside a larger one.
    folder = os.fsdecode(git("rev-parse", "--show-prefix", cwd=store.folder)).removesuffix("\n")
    runner = runners.Runner(
        planned.runner, checkout, network=planned.network, passed=repos_settings().verify_env
    )

    def report(records: steps.Records) -> None:
        ctx.progress(len(records) - 1, len(planned.steps))
        with suppress(LedgerUnavailable):  # an outage must not throw a long run away
            items.record_steps(ctx.job_id, records)

    return steps.run(planned, runner, folder, report)


@verify.phase
def record(ctx: Context, data: steps.Records) -> dict[str, Any]:
    items.record_steps(ctx.job_id, data)
    # A check that succeeded without verifying would leave no strike, and be started again for ever.
    if not items.verify(ctx.job_id, ctx.payload["repo"]):
        raise Refuse(f"the steps passed, but item {ctx.payload['item']!r} is no longer at this commit")
    return {**ctx.payload, "steps": data}


@ended.phase
def announce(ctx: Context, data: dict[str, Any]) -> None:
    items.after_check(data["job_id"])
