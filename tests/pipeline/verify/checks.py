"""Ends checks through the real ledger, as a worker would, and writes the configs that real checks read."""

import json
import secrets

import brakeline
from brakeline.core import verdicts
from brakeline.core.states import Outcome, Reason, Status
from brakeline.ledger import claims, endings, queries, rows, settling
from brakeline.ledger.database import transaction
from brakeline.maintenance.reaper import Reaper
from brakeline.pipeline.verify.ledger import items
from brakeline.pipeline.verify.ledger.strikes import Board
from brakeline.pipeline.verify.sweep import one_round

FAILURES = ("refused", "error", "timeout", "crashed", "lost", "expired")


def config(*steps, **keys):
    keys = {"steps": list(steps), **keys} if steps else keys
    lines = [f"{name} = {json.dumps(value)}" for name, value in keys.items()]
    return {"brakeline.toml": "\n".join(["[verify]", *lines, ""])}


def done(board, key, commit="a", repo="repo"):
    items.mark_done(board, key, repo, commit * 40)


def start(board):
    """One round. Each started item's key, and its job's id."""
    return {key: job_id for job_id, key in one_round(board, attended=True).checks.items()}


def claim(job_id, seconds=600):
    job, token = queries.state(job_id), secrets.token_hex(8)
    assert claims.claim(claims.Request(job_id, job.version, job.pipeline, job.phase, "test", token, seconds))
    return verdicts.Lease(job_id, job_id, token)


def end(job_id, how):
    if how == "cancelled":
        brakeline.get(job_id).cancel()
    elif how == "expired":
        with transaction() as tx:
            endings.stop(
                tx, rows.lock(tx, job_id), endings.Ending(Status.FAILED, Reason.EXPIRED, "it expired")
            )
    elif how == "lost":
        claim(job_id, seconds=-1)
        Reaper(grace=0).reap()
    elif how == "ok":
        lease = claim(job_id)
        assert items.verify(job_id, brakeline.get(job_id).payload["repo"])
        settling.settle(lease, verdicts.Finished("null", None))
    else:
        settling.settle(claim(job_id), verdicts.Failed(Outcome(how), f"it was {how}"))


def strike_out(board, key, hows=("error",) * 3):
    for how in hows:
        end(start(board)[key], how)


def new_board(cooldown=0):
    return Board(secrets.token_hex(4), cooldown)


def give_ups(caplog):
    return [message for message in caplog.messages if "gave up" in message]
