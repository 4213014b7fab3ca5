"""Flower's defaults. Left to itself it listens on every interface, with no login."""

import os

import click

from brakeline.errors import InvalidInput
from brakeline.settings import settings

LOOPBACK = "127.0.0.1"


def login() -> str | None:
    found = settings().flower_auth
    if found is not None and not all(found.partition(":")):
        raise InvalidInput("BRAKELINE_FLOWER_AUTH must be USER:PASSWORD")
    return found


def apply_if_starting() -> None:
    """Act only under `celery -A brakeline.tasks flower`. Flower's own flags and variables still win."""
    context = click.get_current_context(silent=True)
    if context is None or context.invoked_subcommand != "flower":
        return
    if not str(context.params.get("app")).startswith("brakeline.tasks"):
        return
    from flower import command
    from flower.options import options

    from brakeline.tasks import flower_app

    if found := login():
        options.basic_auth = [found]
    else:
        options.address = LOOPBACK
        if settings().api_token is not None:  # it can shut workers down, so it is no more open than the rest
            options.basic_auth = [f"brakeline:{settings().api_token}"]
    if os.access(settings().home, os.W_OK):  # so that a restart keeps its runs
        options.persistent, options.db = True, str(settings().home / "flower")
    command.Flower = flower_app.Flower
