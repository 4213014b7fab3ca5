"""Keeps a scan's figures for each registered repository that it read, with what sets that scan apart."""

from brakeline.ledger.database import transaction
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.reports.wording import Json
from brakeline.pipeline.scan import new_copies
from brakeline.pipeline.scan.ledger import scan_history
from brakeline.pipeline.scan.plan import Plan
from brakeline.redaction import redact

_CHANGE_THE_FIGURES = ("across", "ref", "exclude", "min_tokens", "min_lines", "kinds", "similarity")


def _asked(payload: Json) -> list[str]:
    flags = [
        f"--{name.replace('_', '-')}" + ("" if isinstance(value, bool | list) else f" {value}")
        for name in _CHANGE_THE_FIGURES
        if (value := payload.get(name))
    ]
    flags += ["--tests skip"] * (payload.get("tests") == "skip")
    return flags + ["with other repositories"] * (len(payload["repos"]) > 1)


def note(job_id: str, payload: Json, report: Json, plan: Plan) -> None:
    """A folder that was scanned by its path counts for the repository that is registered there."""
    registered = repositories.every()
    with transaction() as tx:
        for source, figures in zip(plan.sources, report["repos"], strict=True):
            read = source.repository
            for repo in registered:
                if repo.name != read.name if read.registered else repo.location != read.location:
                    continue
                if source.error is not None:
                    scan_history.record_unread(tx, job_id, repo.name, redact(source.error))
                    continue
                asked = _asked(payload)
                asked += ["without its registered excludes"] * bool(repo.excludes and not read.registered)
                about = {"name": repo.name, "location": read.location, "head": source.head}
                named = report | {
                    "repos": [each | about if each is figures else each for each in report["repos"]]
                }
                scope = new_copies.scope_of(payload, named, *source.excludes)
                scan_history.record(tx, job_id, scope, [figures | about | {"asked": ", ".join(asked)}])
