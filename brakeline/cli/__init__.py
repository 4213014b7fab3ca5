"""The `brakeline` command. Each module of `commands` adds its own, and imports heavy things late."""

import atexit
import gc
import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from brakeline import distribution, plugins
from brakeline.cli import commands
from brakeline.errors import BrakelineError, InvalidInput

GATE_FAILED, REFUSED, JOB_FAILED = 1, 2, 3


def _print_version(asked: bool) -> None:
    if asked:
        print(f"brakeline {distribution.installed().version}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def build() -> typer.Typer:
    app = typer.Typer(
        help="Multi-phase jobs on Celery that always end, are never lost, and leave a receipt for every run.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    for register in plugins.installed().hooks("commands", "register"):  # without reading the settings
        register(app)
    return app


def main(arguments: list[str] | None = None, name: str = "brakeline") -> None:
    gc.set_threshold(20_000)  # at the default of 700, a fifth of start-up goes on collecting what it imports
    atexit.register(gc.freeze)  # and as much again on the collections that Python makes as it exits
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    run(arguments, name)


def run(arguments: list[str] | None, name: str = "brakeline") -> None:
    """Always ends with `SystemExit`."""
    try:
        build()(arguments, prog_name=name)
    except BrakelineError as error:
        from brakeline.cli.text import printable
        from brakeline.redaction import redact

        print(f"brakeline: {printable(redact(str(error)))}", file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, InvalidInput) else JOB_FAILED)
