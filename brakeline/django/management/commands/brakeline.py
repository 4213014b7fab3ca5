"""`manage.py brakeline …`: the `brakeline` command, with Django set up."""

import argparse
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from brakeline import cli


def _share_the_project() -> None:
    """`up` and `flower` start new interpreters, which lack the folder that manage.py put on the path."""
    if module := sys.modules.get(settings.SETTINGS_MODULE or ""):
        file = Path(str(module.__file__)).absolute()
        root = file.parents[module.__name__.count(".") + (file.stem == "__init__")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(root)]))


class Command(BaseCommand):
    help = "Runs any brakeline command, such as `worker` or `jobs list`."
    requires_system_checks = ()

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        """All arguments are Brakeline's, `--help` too, but for the two that Django has already used."""
        djangos = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        djangos.add_argument("--settings")
        djangos.add_argument("--pythonpath")
        arguments = djangos.parse_known_args(argv[2:])[1]
        if arguments[:1] in (["up"], ["flower"]):
            _share_the_project()
        cli.main(arguments, f"{Path(argv[0]).name} brakeline")

    def handle(self, *arguments: str, **options: Any) -> None:
        """For `call_command`, whose caller expects an exception and no exit."""
        output, errors = options.get("stdout") or sys.stdout, options.get("stderr") or sys.stderr
        try:
            with redirect_stdout(output), redirect_stderr(errors):
                cli.run(list(arguments))
        except SystemExit as ended:
            if ended.code:
                raise CommandError(f"brakeline exited with {ended.code}", returncode=ended.code) from None
