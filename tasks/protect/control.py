"""Makes `purge` and `revoke` cancel jobs, so that what an operator removed is not sent again."""

import logging
from collections.abc import Iterable
from typing import Any

import click
from celery.utils.functional import maybe_list
from celery.utils.imports import symbol_by_name

from brakeline.errors import BrakelineError
from brakeline.tasks.protect.rules import Rules

log = logging.getLogger(__name__)


def _cancel_in(queues: Iterable[str], rules: Rules) -> None:
    """Before the broker's purge, which must not happen if the ledger would send those messages again."""
    from brakeline import ledger

    try:
        for queue in queues:
            ledger.purge(queue)
    except BrakelineError as error:
        if rules.everywhere and rules.enforce:
            raise
        log.warning("the purged tasks will show as unconfirmed: %s", error)


class _Control:
    app: Any

    def purge(self, *args: Any, **options: Any) -> Any:
        _cancel_in(self.app.amqp.queues.consume_from, self.app.brakeline_rules)
        return super().purge(*args, **options)  # type: ignore[misc]

    discard_all = purge

    def revoke(self, task_id: Any, destination: Any = None, *args: Any, **options: Any) -> Any:
        from brakeline import ledger

        replies = super().revoke(task_id, destination, *args, **options)  # type: ignore[misc]
        if not destination and not self.app.conf.task_always_eager:
            try:
                ledger.revoke([str(each) for each in maybe_list(task_id) or ()])
            except BrakelineError as error:
                log.warning("only the running workers know of this revoke: %s", error)
        return replies


def hook_in(rules: Rules) -> None:
    app = rules.app
    if "control" in vars(app):
        app.control.__class__ = type("Control", (_Control, type(app.control)), {})
    else:
        app.control_cls = type("Control", (_Control, symbol_by_name(app.control_cls)), {})
    connect = app.connection_for_write

    def connection_for_write(*args: Any, **options: Any) -> Any:
        """`celery purge` goes straight to the channel."""
        connection = connect(*args, **options)
        command = click.get_current_context(silent=True)
        if (
            command is not None
            and command.command.callback
            and command.command.callback.__module__ == "celery.bin.purge"
        ):
            channel, purge = connection.default_channel, connection.default_channel.queue_purge
            channel.queue_purge = lambda queue: _cancel_in([queue], rules) or purge(queue)  # type: ignore[func-returns-value]
        return connection

    app.connection_for_write = connection_for_write
