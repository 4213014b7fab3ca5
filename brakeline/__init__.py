"""Multi-phase jobs on Celery that always end, are never lost, and leave a receipt for every run."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brakeline.api.items import Item as Item
    from brakeline.api.items import get_item as get_item
    from brakeline.api.items import list_items as list_items
    from brakeline.api.items import mark_done as mark_done
    from brakeline.api.items import release_items as release_items
    from brakeline.api.jobs import Job as Job
    from brakeline.api.jobs import Receipt as Receipt
    from brakeline.api.jobs import get as get
    from brakeline.api.jobs import list_jobs as list_jobs
    from brakeline.api.operations import pause as pause
    from brakeline.api.operations import resume as resume
    from brakeline.api.repos import add_repo as add_repo
    from brakeline.api.repos import list_repos as list_repos
    from brakeline.api.repos import remove_repo as remove_repo
    from brakeline.api.reviews import dismiss_finding as dismiss_finding
    from brakeline.api.reviews import restore_finding as restore_finding
    from brakeline.api.reviews import review_diff as review_diff
    from brakeline.api.reviews import review_report as review_report
    from brakeline.api.running import run as run
    from brakeline.api.submitting import asubmit as asubmit
    from brakeline.api.submitting import submit as submit
    from brakeline.api.sweeping import sweep as sweep
    from brakeline.api.webhooks import github_webhook as github_webhook
    from brakeline.errors import BrakelineError as BrakelineError
    from brakeline.errors import InvalidInput as InvalidInput
    from brakeline.errors import LedgerUnavailable as LedgerUnavailable
    from brakeline.errors import NotFound as NotFound
    from brakeline.errors import Refuse as Refuse
    from brakeline.errors import Stopped as Stopped
    from brakeline.ledger.words import Outcome as Outcome
    from brakeline.ledger.words import Reason as Reason
    from brakeline.ledger.words import Status as Status
    from brakeline.pipeline import Context as Context
    from brakeline.pipeline import FanOut as FanOut
    from brakeline.pipeline import Later as Later
    from brakeline.pipeline import Pipeline as Pipeline

# Imported on first use, so that `import brakeline` loads neither Celery nor SQLAlchemy.
_EXPORTS = {
    "api.items": "Item get_item list_items mark_done release_items",
    "api.jobs": "Job Receipt get list_jobs",
    "api.operations": "pause resume",
    "api.repos": "add_repo list_repos remove_repo",
    "api.reviews": "dismiss_finding restore_finding review_diff review_report",
    "api.running": "run",
    "api.submitting": "asubmit submit",
    "api.sweeping": "sweep",
    "api.webhooks": "github_webhook",
    "errors": "BrakelineError InvalidInput LedgerUnavailable NotFound Refuse Stopped",
    "ledger.words": "Outcome Reason Status",
    "pipeline": "Context FanOut Later Pipeline",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'brakeline' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"brakeline.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
