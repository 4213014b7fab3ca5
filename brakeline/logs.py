"""Renders the standard `logging` records of a Brakeline process: readable text, or one JSON object a line."""

import importlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TextIO

from brakeline.redaction import redact
from brakeline.settings import settings

_FIELDS = ("job_id", "attempt_id", "pipeline", "phase", "attempt", "cap", "breaker", "outcome", "reason")

# The fields of the run in progress. A pool process runs one phase at a time, in any number of threads.
_current_run: dict[str, Any] = {}


@contextmanager
def about(fields: Mapping[str, Any]) -> Iterator[None]:
    _current_run.update(fields)
    try:
        yield
    finally:
        _current_run.clear()


class _Handler(logging.StreamHandler):  # type: ignore[type-arg]
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._as_json = settings().log_format == "json"

    @cached_property
    def _formatter(self) -> logging.Formatter:
        """Made for the first record, so that a command which logs nothing does not import structlog."""
        import structlog

        rendering: list[Any]
        if self._as_json:
            rendering = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
        else:
            plain = structlog.dev.plain_traceback  # the default prints local variables, secrets among them
            colors = self.stream.isatty()
            rendering = [
                structlog.dev.ConsoleRenderer(colors=colors, exception_formatter=plain, sort_keys=False)
            ]
        return structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.stdlib.ExtraAdder(_FIELDS),
                _add_current_run,
            ],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )

    def format(self, record: logging.LogRecord) -> str:
        return redact(self._formatter.format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk or a closed pipe costs the line, and must not cost the job."""


def _add_current_run(_logger: object, _method: str, event: Any) -> Any:
    return event if "job_id" in event else {**event, **_current_run}


def configure_once(level: str | None, path: str | None) -> None:
    if not any(isinstance(handler, _Handler) for handler in logging.getLogger().handlers):
        configure(level, path)


def configure(level: str | None = None, path: str | None = None, quiet: bool = False) -> None:
    """Send this process's logs to standard error, or to `path`. Libraries speak only from warnings up.

    A `quiet` process, whose terminal is for results, does the same unless a level is set.
    """
    # A descriptor of its own, because a running phase's standard error points at its receipt.
    stream = open(path or os.dup(2), "a", encoding="utf-8", errors="backslashreplace")  # noqa: PTH123, SIM115
    handler = _Handler(stream)
    if not quiet:
        importlib.import_module("structlog")  # before any fork, so that a worker's processes share it
    level = level or settings().log_level or ("warning" if quiet else "info")
    chosen = logging.getLevelNamesMapping()[level.upper()]
    handler.setLevel(chosen)
    root = logging.getLogger()
    root.handlers = [handler]
    # A receipt keeps its phase's INFO lines however quiet the terminal is.
    root.setLevel(min(chosen, logging.INFO))
    for library in ("celery", "kombu", "alembic", "tornado"):
        logging.getLogger(library).setLevel(logging.DEBUG if chosen == logging.DEBUG else logging.WARNING)
