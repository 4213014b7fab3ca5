"""The pipelines of `brakeline drill`. Each phase misbehaves on purpose, and harms nothing but its own run."""

import os
import signal
import time
from typing import Any, Literal

from pydantic import BaseModel

from brakeline.core.context import Context
from brakeline.core.definition import Pipeline
from brakeline.core.failures import Outage, Retry
from brakeline.core.signals import Later

MAX_WAITS = 2


class Payload(BaseModel):
    act: Literal["succeed", "raise", "die", "wait", "hang", "submit"]


def misbehave(ctx: Context, data: dict[str, str]) -> None:
    match data["act"]:
        case "raise":
            raise RuntimeError("this drill fails on purpose")
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
        case "submit":
            breeding.submit(data, job_id=f"{ctx.job_id}+")
        case "wait":
            raise Later(0, "this drill waits on purpose")
        case "hang":  # deaf to every request to stop, so that only a kill ends it
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            ctx.progress(0, 1)
            time.sleep(120)
            os._exit(1)


def _pipeline(name: str, max_retries: int, timeout: float, **brakes: Any) -> Pipeline:
    pipeline = Pipeline(name, queue="drill", backoff=0, payload=Payload, expires=3600, alert=False, **brakes)
    pipeline.max_retries = max_retries  # set afterwards, or every worker would start with a warning about 99
    pipeline.phase(timeout=timeout, max_waits=MAX_WAITS)(misbehave)
    return pipeline


usual = _pipeline("drill", max_retries=2, timeout=60)
uncapped = _pipeline("drill.uncapped", max_retries=99, timeout=60)
overdue = _pipeline("drill.overdue", max_retries=0, timeout=1)
declared = _pipeline("drill.declared", 0, 60, retry=Retry(RuntimeError, times=7, backoff=0))
guarded = _pipeline("drill.outage", 2, 60, outage=Outage(after=2, probe_every=0.2, give_up_after=60))
breeding = _pipeline("drill.lineage", 0, 60, max_generations=3)
