"""Renders the standard `logging` records of a Brakeline process: readable text, or one JSON object a line.

An application's handlers and levels stay as it set them. Brakeline's handler prints what they do not.
"""

import importlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TextIO

from brakeline.redaction import redact
from brakeline.settings import settings
from brakeline.tasks.compat import format_of

PRINTED = "brakeline.output"  # the logger's name on what a phase prints

_FIELDS = ("job_id", "attempt_id", "pipeline", "phase", "attempt", "cap", "breaker", "outcome", "reason")
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}

# The fields of the run in progress. A pool process runs one phase at a time, in any number of threads.
_current_run: dict[str, Any] = {}


@contextmanager
def about(fields: Mapping[str, Any]) -> Iterator[None]:
    _current_run.update(fields)
    try:
        yield
    finally:
        _current_run.clear()


def console_handlers(logger: logging.Logger) -> Iterator[Any]:
    """Those of the application's that write to standard output or standard error."""
    for handler in logger.handlers:
        try:
            is_console = isinstance(handler, logging.StreamHandler) and vars(handler)["stream"].fileno() in (
                1,
                2,
            )
        except (KeyError, AttributeError, OSError, ValueError):
            continue
        if is_console:
            yield handler


def propagation(logger: logging.Logger | None) -> Iterator[logging.Logger]:
    """The loggers whose handlers get this one's records."""
    while logger is not None:
        yield logger
        logger = logger.parent if logger.propagate else None


def _is_left_to_us(record: logging.LogRecord) -> bool:
    return record.name == PRINTED or not any(
        logger is logging.root or (record.levelno >= handler.level and handler.filter(record))
        for logger in propagation(logging.getLogger(record.name))
        for handler in console_handlers(logger)
    )


class _Handler(logging.StreamHandler):  # type: ignore[type-arg]
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._as_json = settings().log_format == "json"
        self.addFilter(_is_left_to_us)

    @cached_property
    def _formatter(self) -> logging.Formatter:
        """Made for the first record, so that a command which logs nothing does not import structlog."""
        import structlog

        rendering: list[Any]
        if self._as_json:
            rendering = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer(default=str)]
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
                _add_name_and_extra if self._as_json else structlog.stdlib.ExtraAdder(_FIELDS),
                _add_current_run,
            ],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )

    def format(self, record: logging.LogRecord) -> str:
        return redact(self._formatter.format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk or a closed pipe costs the line, and must not cost the job."""


def _add_name_and_extra(_logger: object, _method: str, event: Any) -> Any:
    record = event["_record"]
    event["logger"] = record.name
    for name, value in vars(record).items():
        if name not in _NOT_EXTRA and not str(name).startswith("_"):
            try:
                json.dumps(value, default=str, allow_nan=False)
            except (TypeError, ValueError):  # one value must not cost the line
                value = repr(value)
            event[f"extra_{name}" if name in event else name] = value
    return event


def _add_current_run(_logger: object, _method: str, event: Any) -> Any:
    return event if "job_id" in event else {**event, **_current_run}


def own_handlers() -> list[logging.Handler]:
    return [handler for handler in logging.root.handlers if isinstance(handler, _Handler)]


def configure_once(level: str | None, path: str | None) -> None:
    if not own_handlers():
        configure(level, path)


@contextmanager
def set_aside() -> Iterator[None]:
    """While an application is imported, since `basicConfig` does nothing once the root has a handler."""
    (handler,), last_resort = own_handlers(), logging.lastResort
    logging.root.removeHandler(handler)
    logging.lastResort = handler
    try:
        yield
    finally:
        logging.lastResort = last_resort
        _install(handler)


def _is_applications(handler: logging.Handler) -> bool:
    """Not pytest's, which a temporary worker inherits, nor one that would undo BRAKELINE_LOG_FORMAT=json.

    Any library leaves such a one behind that calls `logging.warning` as it is imported.
    """
    if isinstance(handler, _Handler) or type(handler).__module__.startswith("_pytest."):
        return False
    is_default = handler in console_handlers(logging.root) and format_of(handler) == logging.BASIC_FORMAT
    return not (is_default and settings().log_format == "json")


def _install(handler: logging.Handler) -> None:
    theirs = list(filter(_is_applications, logging.root.handlers))
    logging.root.handlers = [*theirs, handler]
    of_libraries = logging.DEBUG if handler.level == logging.DEBUG else logging.WARNING
    levels = dict.fromkeys(("celery", "kombu", "alembic", "tornado"), of_libraries)
    if theirs:
        levels["brakeline"] = handler.level
    for name, level in levels.items():
        if (logger := logging.getLogger(name)).level == logging.NOTSET:
            logger.setLevel(level)
    for name, each in logging.root.manager.loggerDict.copy().items():
        if name.startswith("brakeline.") and isinstance(each, logging.Logger):
            each.disabled = False  # by default, `dictConfig` disables every logger that it does not name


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
    handler.setLevel(logging.getLevelNamesMapping()[level.upper()])
    _install(handler)
    if logging.root.handlers == [handler]:
        # A receipt keeps its phase's INFO lines however quiet the terminal is.
        logging.root.setLevel(min(handler.level, logging.INFO))
