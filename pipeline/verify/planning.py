"""Decides what a check runs, from the default branch, so that a change cannot weaken its own check."""

import logging

from pydantic import BaseModel, ConfigDict, Field

from brakeline.errors import Refuse
from brakeline.pipeline.repos import default_branch, repo_config
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.repos.running import runners
from brakeline.pipeline.verify.inference import Snapshot, Step, infer

log = logging.getLogger(__name__)

LONGEST = 2 * 3600  # seconds, for all of a check's steps
_MOST_STEPS = 100
_STEP_BYTES = 100_000  # Linux takes no argument much longer


class Config(BaseModel):
    """The `[verify]` section."""

    model_config = ConfigDict(strict=True)

    runner: str = "local"
    steps: list[str] | None = Field(None, max_length=_MOST_STEPS)
    timeout: float = Field(900, gt=0)
    network: bool = False


class Plan(BaseModel):
    runner: str
    steps: list[Step]
    timeout: float
    network: bool


def make(repo: str, commit: str) -> Plan:
    registered = repositories.get(repo)
    repository = Repository.named(repo)
    store = repository.open("HEAD", commit)
    store.resolve(commit)
    trusted = default_branch.head(repository, store)
    config = repo_config.from_commit(store, trusted, "verify", Config) or Config.model_validate({})
    runner = runners.checked_name(config.runner)
    if registered.require_sandbox:
        log.info("the operator requires the sandbox for %s", repo)
        runner = "sandbox"
    if config.timeout > LONGEST:
        log.warning("the time-out of %g s is lowered to the limit of %d s", config.timeout, LONGEST)
    if config.steps is None:
        steps = infer(Snapshot(store, commit), Snapshot(store, trusted))
    else:
        steps = _listed(config.steps)
    origin = "inferred" if config.steps is None else f"from {repo_config.FILE_NAME} at {trusted[:12]}"
    log.info("%d step(s), %s, for the %s runner", len(steps), origin, runner)
    return Plan(runner=runner, steps=steps, timeout=min(config.timeout, LONGEST), network=config.network)


def _listed(commands: list[str]) -> list[Step]:
    where = f"[verify] in {repo_config.FILE_NAME}"
    if not commands:
        raise Refuse(f"{where} has no steps; list some, or leave `steps` out to have them inferred")
    for number, command in enumerate(commands, 1):
        if all(line.strip()[:1] in ("", "#") for line in command.splitlines()):
            raise Refuse(f"step {number} of {where} is empty")
        if "\0" in command or len(command.encode()) > _STEP_BYTES:
            raise Refuse(f"step {number} of {where} holds a NUL character or over {_STEP_BYTES:,} bytes")
    return [Step(command) for command in commands]
