"""All that knows Celery. `celery -A brakeline.tasks …` finds `app` here."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from brakeline.tasks import flower_options
    from brakeline.tasks.celery_app import app

    flower_options.apply_if_starting()
    return app()
