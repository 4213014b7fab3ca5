"""Multi-phase jobs on Celery that always end, are never lost, and leave a receipt for every run."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brakeline.api.bulk import submit_many as submit_many
    from brakeline.api.jobs import Job as Job
    from brakeline.api.jobs import Receipt as Receipt
    from brakeline.api.jobs import get as get
    from brakeline.api.jobs import list_jobs as list_jobs
    from brakeline.api.operations import lift as lift
    from brakeline.api.operations import pause as pause
    from brakeline.api.operations import resume as resume
    from brakeline.api.running import run as run
    from brakeline.api.schedules import list_schedules as list_schedules
    from brakeline.api.submitting import asubmit as asubmit
    from brakeline.api.submitting import submit as submit
    from brakeline.api.triage import act_on_jobs as act_on_jobs
    from brakeline.api.triage import list_failures as list_failures
    from brakeline.core.context import Context as Context
    from brakeline.core.definition import Pipeline as Pipeline
    from brakeline.core.failures import Outage as Outage
    from brakeline.core.failures import Retry as Retry
    from brakeline.core.middleware import around_phase as around_phase
    from brakeline.core.signals import FanOut as FanOut
    from brakeline.core.signals import Later as Later
    from brakeline.core.states import Outcome as Outcome
    from brakeline.core.states import Reason as Reason
    from brakeline.core.states import Status as Status
    from brakeline.errors import BrakelineError as BrakelineError
    from brakeline.errors import InvalidInput as InvalidInput
    from brakeline.errors import LedgerUnavailable as LedgerUnavailable
    from brakeline.errors import NoSignal as NoSignal
    from brakeline.errors import NotFound as NotFound
    from brakeline.errors import OutOfTime as OutOfTime
    from brakeline.errors import Refuse as Refuse
    from brakeline.errors import Stopped as Stopped
    from brakeline.ledger.callers import using as using
    from brakeline.pipeline.repos.api import add_repo as add_repo
    from brakeline.pipeline.repos.api import list_repos as list_repos
    from brakeline.pipeline.repos.api import remove_repo as remove_repo
    from brakeline.pipeline.review.api.reviews import dismiss_finding as dismiss_finding
    from brakeline.pipeline.review.api.reviews import restore_finding as restore_finding
    from brakeline.pipeline.review.api.reviews import review_diff as review_diff
    from brakeline.pipeline.review.api.reviews import review_report as review_report
    from brakeline.pipeline.review.api.webhooks import github_webhook as github_webhook
    from brakeline.pipeline.verify.api.items import Item as Item
    from brakeline.pipeline.verify.api.items import get_item as get_item
    from brakeline.pipeline.verify.api.items import list_items as list_items
    from brakeline.pipeline.verify.api.items import mark_done as mark_done
    from brakeline.pipeline.verify.api.items import release_items as release_items
    from brakeline.pipeline.verify.api.sweeping import sweep as sweep
    from brakeline.tasks.protect.protection import Task as Task
    from brakeline.tasks.protect.protection import protect as protect

# Imported on first use, so that `import brakeline` loads neither Celery nor SQLAlchemy.
_EXPORTS = {
    "api.bulk": "submit_many",
    "api.jobs": "Job Receipt get list_jobs",
    "api.operations": "lift pause resume",
    "api.running": "run",
    "api.schedules": "list_schedules",
    "api.triage": "act_on_jobs list_failures",
    "api.submitting": "asubmit submit",
    "core.context": "Context",
    "core.definition": "Pipeline",
    "core.failures": "Outage Retry",
    "core.middleware": "around_phase",
    "core.signals": "FanOut Later",
    "core.states": "Outcome Reason Status",
    "ledger.callers": "using",
    "tasks.protect.protection": "Task protect",
    "errors": "BrakelineError InvalidInput LedgerUnavailable NoSignal NotFound OutOfTime Refuse Stopped",
}


def _homes(package: str, exports: Any) -> dict[str, str]:
    return {name: f"{package}.{module}" for module, names in exports.items() for name in names.split()}


def _homes_in_plugins() -> dict[str, str]:
    plugins = importlib.import_module("brakeline.plugins").installed().values()
    return {name: home for each in plugins for name, home in _homes(each.package, each.exports).items()}


_HOMES = _homes(__name__, _EXPORTS)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        home = _HOMES.get(name)
        # `from brakeline import settings` asks here first, and must not load the plugins.
        if not (home or name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}")):
            home = _homes_in_plugins().get(name)
        if home is None:
            raise AttributeError(f"module 'brakeline' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(home), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted(_HOMES | _homes_in_plugins())
