"""The `upkeep.*` pipelines. Only their rounds start their jobs."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

from brakeline.core.bounds import DAY
from brakeline.core.context import Context
from brakeline.core.definition import Pipeline

QUEUE = "upkeep"


class _FromARound(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _not_by_hand(cls, given: Any, info: ValidationInfo) -> Any:
        if info.context is not None and info.context.at_submit:
            raise ValueError("only a periodic round starts this pipeline")
        return given


class Notice(_FromARound):
    destination: int
    """Its place in BRAKELINE_ALERT_URLS, from 1. The URL itself is a secret."""
    title: str
    body: str


class Age(_FromARound):
    days: int


# If a failed alert raised an alert, a dead destination would keep the two going for ever.
alerting = Pipeline("upkeep.alert", queue=QUEUE, payload=Notice, max_retries=4, expires=DAY, alert=False)
pruning = Pipeline("upkeep.prune", queue=QUEUE, payload=Age)


@alerting.phase(timeout=120)
def send(ctx: Context, data: dict[str, Any]) -> dict[str, str]:
    from brakeline.maintenance import alert_delivery

    return {"sent_to": alert_delivery.send(**data)}


@pruning.phase(timeout=6 * 3600)
def prune_ledger(ctx: Context, data: dict[str, int]) -> dict[str, int]:
    from brakeline.maintenance import pruner

    return pruner.prune(data["days"], between=ctx.check)
