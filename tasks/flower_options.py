"""Flower's defaults. Left to itself it listens on every interface, with no login."""

import click

from brakeline.errors import InvalidInput
from brakeline.settings import settings

LOOPBACK = "127.0.0.1"
_GREET_MILLISECONDS = 2000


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
    from flower.options import options

    if found := login():
        options.basic_auth = [found]
    else:
        options.address = LOOPBACK
    _greet_late_workers()


def _greet_late_workers() -> None:
    """Flower asks workers for their queues only as it starts, and so shows none of one that starts later."""
    from flower import command
    from tornado.ioloop import PeriodicCallback

    class Flower(command.Flower):
        def start(self) -> None:
            PeriodicCallback(self._greet, _GREET_MILLISECONDS).start()
            super().start()

        def _greet(self) -> None:
            for name, worker in list(self.events.state.workers.items()):
                answers = not name.startswith("one-shot-")
                if answers and worker.alive and "active_queues" not in self.workers.get(name, {}):
                    self.update_workers(name)

    command.Flower = Flower
